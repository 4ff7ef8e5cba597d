//! Hints from dpkg's database.

impl crate::family::installed::Installed for super::Deb {}
