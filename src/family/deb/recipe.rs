//! The commands that repeat a chain by hand.

impl crate::family::recipe::Recipe for super::Deb {}
