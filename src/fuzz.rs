//! One entry point for each parser that this project wrote; each family adds its own. The targets
//! in `fuzz/` call them, and a test runs them on every input kept in `testdata/fuzz`.

#![allow(clippy::expect_used)]

use std::fs;

pub use crate::family::fuzz::*;
use crate::report::{BatchStyle, Detail, Layout};
use crate::verify::observation::Observation;
use crate::verify::trust::Keyring;
use crate::{Bundle, Options, Policy, replay};

struct Silent;

impl crate::messages::progress::Progress for Silent {
    fn stage(&self, _: &str, _: usize) {}
    fn step(&self) {}
    fn notice(&self, _: &str) {}
}

fn empty_policy() -> Policy {
    Policy::parse("version = 1".to_owned(), &|_, _| Ok(Vec::new()))
        .expect("the least policy parses")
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
        .and_then(|source| Policy::parse(source, &|_, _| Ok(Vec::new())));
    let _ = empty_policy().with_lock("lock", input);
    let _ = crate::attest::PublicKeys::parse(input, "keys".as_ref());
    let _ = crate::ledger::PackageQuery::parse(&String::from_utf8_lossy(input));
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
                    crate::report::Results::without_overview(&results),
                    Layout {
                        columns: 60,
                        detail: Detail::Usual,
                        batch: BatchStyle::PagePerBundle,
                    },
                    &mut std::io::sink(),
                )
                .expect("a verdict renders");
        }
    }
}

/// What an archive holds beside its bundles: signed statements, time stamps, a ledger's patches and
/// batches, and the cache's kept runs.
pub fn records(input: &[u8]) {
    use crate::attest::time_stamp::{Roots, Token};
    let _ = crate::attest::Sealed::parse(&String::from_utf8_lossy(input));
    let _ = Roots::default().add(input, "roots".as_ref());
    for token in [Ok(Token(input.to_vec())), Token::in_response(input)]
        .into_iter()
        .flatten()
    {
        assert!(
            token.verify(b"signature", &Roots::default()).is_err(),
            "no root vouched for a time"
        );
    }
    let _ = crate::ledger::Patch::parse(input).and_then(|patch| patch.apply(input));
    #[cfg(target_os = "linux")]
    let _ = crate::reuse::StoredRun::parse(input);
    let _ = crate::ledger::Batch::parse(input);
    let _ = crate::retain::s3::Address::parse(&String::from_utf8_lossy(input));
}

/// What a container image and a registry control: archives, layers, documents and challenges.
pub fn image(input: &[u8]) {
    crate::collect::image::fuzz::parse(input, &Silent);
}

/// What a subject controls: text from `/proc`, and a root's package databases. The input is cut at
/// each zero byte, and the parts are in turn the path of a file in the root and its content.
#[cfg(target_os = "linux")]
pub fn subject(input: &[u8]) {
    crate::collect::parse_proc_text(input);
    let root = tempfile::tempdir().expect("a temporary folder");
    let parts: Vec<&[u8]> = input.split(|byte| *byte == 0).collect();
    for [name, content] in parts.as_chunks().0 {
        let name = String::from_utf8_lossy(&crate::verify::layout::relative(name)).into_owned();
        if name.len() > 200 || name.contains("..") {
            continue;
        }
        // A path may be taken by a folder, or lie below a file.
        let path = root.path().join(name);
        let _ = fs::create_dir_all(crate::resources::disk::folder_of(&path))
            .and_then(|()| fs::write(path, content));
    }
    let observed = crate::collect::root(root.path(), Default::default(), &Silent)
        .and_then(|observation| observation.to_json());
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
            ("image", image),
            ("records", records),
            ("rpm", rpm),
            ("apk", apk),
            ("generic", generic),
            ("pypi", pypi),
            ("npm", npm),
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
