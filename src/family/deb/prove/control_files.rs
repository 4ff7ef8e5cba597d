//! Where dpkg keeps the control files of a package.

use crate::verify::observation::PackageId;

pub(crate) const DATABASE: &str = "/var/lib/dpkg";

/// Where dpkg keeps a package's control file, without and with the architecture in the name.
pub(super) fn control_paths(package: &PackageId, file: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let PackageId {
        name, architecture, ..
    } = package;
    let stems = [
        format!("{DATABASE}/info/{name}."),
        format!("{DATABASE}/info/{name}:{architecture}."),
    ];
    stems
        .map(|stem| [stem.as_bytes(), file].concat())
        .into_iter()
}

/// Whether dpkg runs a file of this name in its `info` folder. It first makes the file executable.
pub(crate) fn is_maintainer_script(name: &[u8]) -> bool {
    [".preinst", ".postinst", ".prerm", ".postrm", ".config"]
        .iter()
        .any(|ending| name.ends_with(ending.as_bytes()))
}
