//! APK packages.
