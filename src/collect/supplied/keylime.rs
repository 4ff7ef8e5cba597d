//! Keylime's allow-list, with `hashes`, and its runtime policy, with `digests`. Both map each path
//! to the digests that it may have. The flat allow-list is read as a list of checksums.

use serde_json::value::RawValue;

use super::ima::BOOT_AGGREGATE;
use super::json::{each_element, each_member, is_array, is_object, scalar};
use super::list::List;
use super::row::{Hash, Row, letters_and_digits};
use crate::messages::error::Result;
use crate::messages::text;

/// The members that hold the paths.
pub(super) const PATH_MAPS: [&str; 2] = ["hashes", "digests"];

/// Whether the name is of a measurement that Keylime keeps among the paths.
pub(super) fn is_no_file(name: &[u8]) -> bool {
    name == BOOT_AGGREGATE || name.starts_with(b"%keyring:")
}

/// Each digest of a path becomes a file, since the machine may have run any of them.
pub(super) fn read(paths: &RawValue, list: &mut List) -> Result<()> {
    each_member(paths, |path, digests| {
        if is_no_file(path.as_bytes()) {
            return Ok(());
        }
        let mut add = |hash: Hash| list.add(Row::new(path.as_bytes(), hash));
        read_digests(digests, &mut add).map_err(|error| error.about(text::shortened(path, 200)))
    })
}

/// Calls `add` at least once, so that a path with no digest is not lost.
fn read_digests(digests: &RawValue, add: &mut dyn FnMut(Hash) -> Result<()>) -> Result<()> {
    let mut is_empty = true;
    if is_array(digests) {
        each_element(digests, |digest| {
            is_empty = false;
            read_digests(digest, add)
        })?;
    } else if is_object(digests) {
        // An early form names the algorithm: {"sha256": "HEX"}.
        each_member(digests, |algorithm, digest| {
            is_empty = false;
            match letters_and_digits(algorithm.as_bytes()).as_str() {
                "sha256" => add(Hash::parse(scalar(digest)?.as_bytes())?),
                other => add(Hash::OtherAlgorithm(text::shortened(other, 20))),
            }
        })?;
    } else {
        return add(Hash::parse_any(scalar(digests)?.as_bytes())?);
    }
    if is_empty { add(Hash::Absent) } else { Ok(()) }
}
