//! The public library, and the samples that users may have stored.

use std::fs;

use distproof::verdict::{Outcome, Verdict};
use distproof::{Bundle, ErrorKind, Options, Policy, Purpose, replay};

use crate::support::{World, own};

const SAMPLES: [(&str, &str); 6] = [
    ("testdata/formats/1", "run.tar"),
    ("testdata/formats/1/launch", "run.bundle"),
    ("testdata/formats/1-entries", "run.tar"),
    ("testdata/formats/1-locks", "run.tar"),
    ("testdata/formats/1-systems", "run.tar"),
    ("testdata/formats/1-provenance", "run.tar"),
];

/// The library reads everything anew, and the command remembers what it has read.
#[test]
fn the_library_and_the_command_reach_the_verdict_that_each_sample_stored() {
    for (folder, bundle) in SAMPLES {
        let (policy, bundle) = (own(folder).join("policy.toml"), own(folder).join(bundle));
        let stored = fs::read(own(folder).join("run.bundle/verdict.json"))
            .or_else(|_| fs::read(own(folder).join("verdict.json")));
        let stored: Verdict = serde_json::from_slice(&stored.unwrap()).unwrap();
        let mut options = Options::default();
        options.at = Some(stored.evaluated_at);
        let verdict = replay(
            &Bundle::open(&bundle).unwrap(),
            &Policy::load(&policy).unwrap(),
            &options,
        )
        .unwrap();
        let states = |verdict: &Verdict| {
            let files = verdict.files.iter().map(|file| {
                (
                    file.path.clone(),
                    file.status,
                    file.reason.clone(),
                    file.blocking,
                )
            });
            (
                verdict.outcome,
                verdict.policy.clone(),
                files.collect::<Vec<_>>(),
                verdict.missing.clone(),
            )
        };
        assert_eq!(states(&verdict), states(&stored), "{folder}");

        let (bundle, policy, at) = (bundle.display(), policy.display(), stored.evaluated_at);
        let run = World::new().run(&format!(
            "replay {bundle} --policy {policy} --at {at} --format json"
        ));
        assert_eq!(
            run.json,
            serde_json::to_value(&verdict).unwrap(),
            "{folder}"
        );
    }
}

#[test]
fn bytes_give_the_same_verdict_as_files() {
    let path = |name: &str| own("testdata/formats/1").join(name);
    let read = |name: &str| fs::read(path(name)).unwrap();
    let judge =
        |bundle: Bundle, policy: Policy| replay(&bundle, &policy, &Options::default()).unwrap();
    let policy =
        || Policy::from_bytes(&read("policy.toml"), &[("key.asc", &read("key.asc"))]).unwrap();
    assert_eq!(
        judge(Bundle::from_bytes(read("run.tar")).unwrap(), policy()),
        judge(
            Bundle::open(path("run.tar")).unwrap(),
            Policy::load(path("policy.toml")).unwrap()
        ),
    );

    let mut changed = read("run.tar");
    let archive = memchr::memmem::find(&changed, b"!<arch>").unwrap();
    changed[archive + 200] ^= 1;
    assert_eq!(
        judge(Bundle::from_bytes(changed).unwrap(), policy()).outcome,
        Outcome::Fail
    );
}

#[test]
fn each_error_has_its_kind() {
    let tar = fs::read(own("testdata/formats/1/run.tar")).unwrap();
    let mut too_new = tar.clone();
    let version = memchr::memmem::find(&tar, b"\"format_version\": 1").unwrap();
    too_new[version + 18] = b'2';
    let mut without_a_time = Options::default();
    without_a_time.purpose = Some(Purpose::Current);
    let bundle = Bundle::from_bytes(tar.clone()).unwrap();
    for (error, kind) in [
        (Bundle::open(own("nowhere")).unwrap_err(), ErrorKind::Io),
        (Policy::load(own("nowhere")).unwrap_err(), ErrorKind::Io),
        (
            Bundle::from_bytes(&tar[..1500]).unwrap_err(),
            ErrorKind::Invalid,
        ),
        (
            Bundle::from_bytes(Vec::new()).unwrap_err(),
            ErrorKind::Invalid,
        ),
        (
            Policy::from_bytes(b"version = 1\nunknown = 1", &[]).unwrap_err(),
            ErrorKind::Invalid,
        ),
        (
            replay(&bundle, &Policy::built_in().unwrap(), &without_a_time).unwrap_err(),
            ErrorKind::Invalid,
        ),
        (
            Bundle::from_bytes(too_new).unwrap_err(),
            ErrorKind::Unsupported,
        ),
        (
            Policy::from_bytes(&vec![b' '; 5 << 20], &[]).unwrap_err(),
            ErrorKind::Limit,
        ),
    ] {
        assert_eq!(error.kind(), kind, "{error}");
    }
}
