//! The fuzzers' entry point to this family's parsers, and to those of attestations.

use jiff::Timestamp;

use super::prove::archive::{TAR_OR_ZIP, placed};
use super::prove::sums::{self, Sums};
use crate::retain::provenance::forms;
use crate::verify::proof::Wanted;
use crate::verify::trust::{Policy, Purpose, Trust};

/// An attestation in any form, a list of sums, and a tarball or zip as it is unpacked.
pub fn generic(input: &[u8]) {
    let policy = "version = 1\n[[builder]]\nname = \"a\"\nissuer = \"b\"\nrepository = \"c\"\npaths = [\"/**\"]";
    let policy = Policy::read(
        policy.to_owned(),
        &|_, _| Ok(Vec::new()),
        &crate::family::built_in(),
    );
    assert!(policy.is_ok());
    if let Ok(policy) = &policy {
        let trust = Trust::new(policy, Purpose::Historical, Timestamp::MAX);
        let _ = (
            forms::recognises(input),
            Sums::read(input, None, &trust),
            sums::entries(input).count(),
        );
        let attestations = forms::attestations_in(input).unwrap_or_default();
        for bytes in attestations.iter().map(Vec::as_slice).chain([input]) {
            assert!(
                trust.examine(bytes).builders().is_empty(),
                "nobody signs as that builder"
            );
        }
    }
    if let Ok(archive) = (TAR_OR_ZIP.unpack)(&mut &*input, &Wanted::Everything, &|| false) {
        let unpacked = placed(&archive, archive.package.clone(), b"/opt/tool", 1);
        assert!(
            unpacked
                .members()
                .iter()
                .all(|member| member.path.starts_with(b"/opt/tool/"))
        );
    }
}
