//! The manifest that Chisel leaves in place of dpkg's database.
//!
//! Chisel installs slices of packages, so most of each package is absent by design. The manifest is
//! unsigned. Its hashes, such as `final_sha256` for a file that was changed after unpacking, are
//! never read: whoever changed a file could have written them too.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, ErrorKind};

use serde::Deserialize;

use crate::encoding::compression::Compression;
use crate::family::deb::prove::package;
use crate::family::installed::{Content, Tree, if_present};
use crate::resources::limits::{self, Budget, Capped};
use crate::verify::observation::PackageId;

pub(super) const MANIFEST: &str = "/var/lib/chisel/manifest.wall";

/// What was installed of one package.
pub(super) struct Sliced {
    pub(super) identity: PackageId,
    /// A path on each line, as in dpkg's lists.
    pub(super) list: Content,
}

/// One line of the manifest. The first has no `kind`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    kind: String,
    name: String,
    version: String,
    arch: String,
    path: String,
    /// Each is `PACKAGE_SLICE`, and no package has an underscore in its name.
    slices: Vec<String>,
}

/// Empty if the tree has no manifest.
pub(super) fn read(tree: &dyn Tree) -> io::Result<Vec<Sliced>> {
    let Some(manifest) = if_present(tree.read(MANIFEST.as_bytes()))? else {
        return Ok(Vec::new());
    };
    parse(&manifest)
        .map_err(|error| io::Error::new(ErrorKind::InvalidData, format!("{MANIFEST}: {error}")))
}

fn parse(manifest: &Content) -> io::Result<Vec<Sliced>> {
    let text = Compression::Zstd.decoder(&manifest.bytes[..])?;
    let text = BufReader::new(Capped::new(text, limits::DATABASE_FILE));
    let all_lists = Budget::new(limits::DATABASE_FILE);
    let mut packages = BTreeSet::new();
    let mut lists: BTreeMap<String, Vec<u8>> = BTreeMap::new();
    for line in serde_json::Deserializer::from_reader(text).into_iter::<Line>() {
        let line = line?;
        match line.kind.as_str() {
            "package"
                if [&line.name, &line.version, &line.arch]
                    .iter()
                    .all(is_a_name) =>
            {
                packages.insert(package::normalised(&line.name, &line.version, &line.arch));
            }
            "package" => return Err(io::Error::other("a package has no valid name or version")),
            "path" if !line.path.ends_with('/') => {
                let owners = line
                    .slices
                    .iter()
                    .filter_map(|slice| slice.split('_').next());
                for owner in BTreeSet::from_iter(owners) {
                    (all_lists.spend(line.path.len() as u64 + 1))
                        .map_err(|_| io::Error::other(limits::DATABASE_FILE))?;
                    let list = lists.entry(owner.to_owned()).or_default();
                    list.extend(line.path.bytes().chain([b'\n']));
                }
            }
            _ => {}
        }
        (limits::LIST.check(packages.len().max(lists.len())))
            .map_err(|_| io::Error::other(limits::LIST))?;
    }
    let sliced = |identity: PackageId| Sliced {
        list: Content {
            bytes: lists.remove(&identity.name).unwrap_or_default(),
            modified_at: manifest.modified_at,
        },
        identity,
    };
    Ok(packages.into_iter().map(sliced).collect())
}

fn is_a_name(text: &&String) -> bool {
    !text.is_empty() && limits::NAME.check(text.len()).is_ok()
}
