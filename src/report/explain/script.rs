//! The shell script that checks one file's chain without distproof. The file's family supplies the
//! middle of it.

use crate::family;
use crate::family::recipe::{FileChain, print_command};
use crate::messages::text::shell_bytes;
use crate::report::facts::file;
use crate::report::facts::tally::Standing;
use crate::verify::verdict::{Finding, Verdict};

/// `None` if the bundle lacks a blob of the chain, or the file has no hash.
pub(super) fn of(
    verdict: &Verdict,
    chain: &FileChain<'_>,
    bundle_failures: &[&Finding],
) -> Option<String> {
    let mut commands = family::named(&chain.judged.family)?.commands(chain)?;
    if let Some(position) = chain.file.attestation {
        commands += &super::provenance::commands(verdict.attestations.get(position)?, chain)?;
    }
    let print_observation = print_command(chain.bundle.observation_location()?);
    let (observed, digest) = (chain.file.sha256?, verdict.observation.sha256);
    let ending = ending(chain, bundle_failures);
    Some(format!(
        r#"(
set -eu; w=$(mktemp -d); trap 'chmod -R u+w "$w"; rm -r "$w"' EXIT
{commands}# The observation has that hash. Compare the observation's digest with your own copy.
{print_observation} >"$w/observation.json"
grep -o -m1 {observed} "$w/observation.json"
sha256sum <"$w/observation.json" | grep {digest}
{ending}
)"#
    ))
}

/// The tools see neither the policy nor the process. So the script must not succeed where the
/// verdict objects, even if every one of its own checks passes.
fn ending(chain: &FileChain<'_>, bundle_failures: &[&Finding]) -> String {
    let objection = match bundle_failures.first() {
        Some(finding) => format!("the bundle fails with {}", finding.code),
        None if Standing::of(chain.file).is_proved() => {
            return "echo 'The chain holds.'".to_owned();
        }
        None => format!("the file is {}", file::state(chain.file)),
    };
    let message = format!("Those checks pass, but {objection}.");
    format!("echo {}; exit 1", shell_bytes(message.as_bytes()))
}
