//! One entry point for each parser that this project wrote. The targets in `fuzz/` call them, and a
//! test runs them on every input kept in `testdata/fuzz`.

#![allow(clippy::expect_used)]

use std::collections::HashSet;
use std::fs;

use jiff::Timestamp;

use crate::encoding::digest::Digest;
use crate::family::deb::prove::{self, Metadata, Signed, package};
use crate::report::Layout;
use crate::verify::observation::Observation;
use crate::verify::proof::{Direct, Readable, Wanted};
use crate::verify::trust::{Keyring, Trust};
use crate::{Bundle, Options, Policy, Purpose, replay};

struct InMemory<'a>(&'a [u8]);

impl Readable for InMemory<'_> {
    fn open(&self) -> std::io::Result<Box<dyn std::io::Read + '_>> {
        Ok(Box::new(self.0))
    }

    fn location(&self) -> Option<&crate::verify::bundle::Location> {
        None
    }
}

fn empty_policy() -> Policy {
    Policy::parse("version = 1".to_owned(), &|_| Ok(Vec::new())).expect("the least policy parses")
}

/// The splitting of `InRelease` and `Release.gpg`, and the fields and dates of a `Release`.
pub fn metadata(input: &[u8]) {
    let policy = empty_policy();
    let _ = prove::recognise(input);
    for signed in [
        Signed::new(input, None),
        Signed::new(b"", Some(input)),
        Ok(Signed::bare(input)),
    ]
    .into_iter()
    .flatten()
    {
        if let Ok(metadata) = Metadata::parse(signed, Purpose::Current) {
            metadata
                .index_names()
                .for_each(|name| drop(metadata.listing(name)));
            let (_, approved) = metadata.approve(&Trust::new(
                &policy,
                Purpose::Current,
                Timestamp::UNIX_EPOCH,
            ));
            assert!(
                approved.is_none(),
                "a policy without keys approved {}",
                metadata.heading().title
            );
        }
    }
}

/// An index, under metadata that is made to fit it.
pub fn index(input: &[u8]) {
    let text = format!("SHA256:\n {} {} Packages\n", Digest::of(input), input.len());
    let listing = Metadata::parse(Signed::bare(text.as_bytes()), Purpose::Current)
        .and_then(|metadata| metadata.listing("Packages"));
    let index = listing
        .and_then(|listing| listing.read(&InMemory(input), &HashSet::from(["a"]), &Direct))
        .expect("a signed index is read");
    for entry in &index.entries {
        assert_eq!(entry.package().name, "a");
        let _ = (
            package::purl(entry.package(), None),
            package::compare_versions(&entry.package().version, "1:1.0-1"),
        );
    }
}

/// The `ar` container, both tar streams and the control files of a `.deb`.
pub fn archive(input: &[u8]) {
    for contents in (prove::DEB.unpack)(&mut &*input, &Wanted::Everything, &|| false).iter() {
        assert!(
            contents
                .members()
                .iter()
                .all(|member| !contents.at(&member.path).is_empty())
        );
    }
}

/// What users type: a policy, a keyring, and a supplied list in any of its formats.
pub fn policy(input: &[u8]) {
    if let Ok(written) =
        crate::collect::supplied::read_list(input, None).and_then(|list| list.to_json())
    {
        let list = Observation::from_json(&written).expect("what is written can be read");
        assert!(
            list.files
                .iter()
                .all(|file| file.sha256.is_some() != file.problem.is_some())
        );
    }
    let _ = crate::encoding::saved_text::to_string(input)
        .and_then(|source| Policy::parse(source, &|_| Ok(Vec::new())));
    let _ = crate::attest::PublicKeys::parse(input, "keys".as_ref());
    let _ = crate::ledger::lineage::query::PackageQuery::parse(&String::from_utf8_lossy(input));
    let mut keys = Keyring::default();
    let _ = keys.add(input);
    keys.primaries()
        .for_each(|primary| drop(keys.states(primary)));
}

/// A bundle in tar form, and an observation alone, through replay to the reports.
pub fn bundle(input: &[u8]) {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    fs::write(file.path(), input).expect("room for the input");
    let of_observation = Observation::from_json(input)
        .and_then(|_| Bundle::assemble(input.to_vec(), Vec::new(), Vec::new(), Vec::new()));
    for bundle in [Bundle::open(file.path()), of_observation]
        .into_iter()
        .flatten()
    {
        let Ok(verdict) = replay(&bundle, &empty_policy(), &Options::default()) else {
            continue;
        };
        assert_eq!(
            verdict.summary.verified, 0,
            "a policy without keys verified a file"
        );
        let results = [Ok(verdict)];
        for (_, format) in crate::report::FORMATS {
            format
                .render(
                    &results,
                    Layout {
                        columns: 60,
                        brief: false,
                        one_line: false,
                    },
                    &mut std::io::sink(),
                )
                .expect("a verdict renders");
        }
    }
}

/// What a subject controls: text from `/proc`, and a root's package database. The input is cut at
/// each zero byte into the files of the database.
#[cfg(target_os = "linux")]
pub fn subject(input: &[u8]) {
    struct Silent;
    impl crate::messages::progress::Progress for Silent {
        fn stage(&self, _: &str, _: usize) {}
        fn step(&self) {}
        fn notice(&self, _: &str) {}
    }
    crate::collect::parse_proc_text(input);
    let root = tempfile::tempdir().expect("a temporary folder");
    let files = [
        "var/lib/dpkg/status",
        "var/lib/dpkg/info/a.list",
        "var/lib/dpkg/diversions",
        "etc/os-release",
        "etc/dpkg/dpkg.cfg",
    ];
    for (name, content) in files.into_iter().zip(input.split(|byte| *byte == 0)) {
        let path = root.path().join(name);
        fs::create_dir_all(crate::resources::disk::folder_of(&path))
            .and_then(|()| fs::write(path, content))
            .expect("room for the input");
    }
    let observed =
        crate::collect::root(root.path(), &Silent).and_then(|observation| observation.to_json());
    Observation::from_json(&observed.expect("a root is observed"))
        .expect("what is written can be read");
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// A seed that is refused at its first line would leave the parser of its format unexplored.
    #[test]
    fn every_format_of_list_has_a_seed_that_is_read() {
        for format in [
            "checksum",
            "zero",
            "csv",
            "json",
            "hashdeep",
            "ima",
            "keylime-flat",
            "keylime-hashes",
            "keylime-digests",
        ] {
            let seed = fs::read(format!(
                "{}/testdata/fuzz/policy/{format}-list",
                env!("CARGO_MANIFEST_DIR")
            ));
            crate::collect::supplied::read_list(&seed.unwrap(), None).expect(format);
        }
    }

    #[test]
    fn every_kept_input_is_survived() {
        for (name, target) in [
            ("metadata", metadata as fn(&[u8])),
            ("index", index),
            ("archive", archive),
            ("policy", policy),
            ("bundle", bundle),
            ("subject", subject),
        ] {
            let folder = format!("{}/testdata/fuzz/{name}", env!("CARGO_MANIFEST_DIR"));
            let inputs: Vec<Vec<u8>> = fs::read_dir(folder)
                .unwrap()
                .map(|entry| fs::read(entry.unwrap().path()).unwrap())
                .collect();
            assert!(!inputs.is_empty(), "{name} has no inputs");
            inputs.iter().for_each(|input| target(input));
        }
    }
}
