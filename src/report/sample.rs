//! Verdicts and their parts for unit tests.

use crate::encoding::digest::Digest;
use crate::verify::verdict::{File, Package, Status, Step, StepKind, StepState, Verdict};
use crate::{Bundle, Options, Policy};

/// The verdict on the example bundle, which passes.
pub(super) fn verdict() -> Verdict {
    let bundle = Bundle::open("testdata/example/run.bundle").unwrap();
    let policy = Policy::load("testdata/example/policy.toml").unwrap();
    crate::replay(&bundle, &policy, &Options::default()).unwrap()
}

fn package(name: &str) -> Package {
    Package {
        name: name.to_owned(),
        version: "1".to_owned(),
        architecture: "noarch".to_owned(),
        purl: format!("pkg:generic/{name}@1"),
    }
}

pub(super) fn verified_file(package_name: &str) -> File {
    let file = serde_json::json!({
        "id": 0,
        "root": 0,
        "path": format!("/usr/bin/{package_name}"),
        "code": true,
        "status": Status::Verified,
        "package": package(package_name),
        "chain": 0,
        "required": true,
        "blocking": false,
    });
    serde_json::from_value(file).unwrap()
}

/// An intact step. An archive has the package that its title names.
pub(super) fn step(kind: StepKind, title: &str, parent: Option<usize>) -> Step {
    Step {
        kind,
        title: title.to_owned(),
        sha256: Digest::of(title.as_bytes()),
        parent,
        package: (kind == StepKind::Archive).then(|| package(title)),
        state: StepState::Intact,
    }
}

/// A verdict with one approved chain of these steps, and one verified file for each package.
pub(super) fn verdict_with(steps: Vec<Step>) -> Verdict {
    let mut verdict = verdict();
    let packages = steps.iter().filter_map(|step| step.package.as_ref());
    verdict.files = packages
        .enumerate()
        .map(|(id, package)| File {
            id,
            ..verified_file(&package.name)
        })
        .collect();
    verdict.chains.truncate(1);
    verdict.chains[0].indexes.clear();
    verdict.chains[0].steps = steps;
    verdict
}
