//! RPM packages.
