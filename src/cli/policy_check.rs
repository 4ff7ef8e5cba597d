//! `distproof policy check`.

use std::fmt::Display;
use std::path::PathBuf;

use jiff::Timestamp;

use super::Exit;
use super::terminal::Terminal;
use crate::messages::error::Result;
use crate::messages::text::{self, counted};
use crate::verify::reason::Reason;
use crate::verify::trust::{Fingerprint, KeyState, Policy, Publisher, Purpose};

/// An expiry this near is worth a warning.
const SOON_SECONDS: i64 = 90 * 86_400;

/// Explain a policy: who is approved for what, and when their keys expire
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 if the policy can be used, warnings or not, and 2 if it cannot.

Example:
  distproof policy check audit.toml")]
pub(super) struct Arguments {
    /// The policy [default: the built-in one]
    #[arg(value_name = "FILE", conflicts_with = "policy")]
    file: Option<PathBuf>,
    /// The same as FILE
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The time at which to judge the keys [default: now]
    #[arg(long, value_name = "RFC3339", value_parser = super::judging::time)]
    at: Option<Timestamp>,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let policy = arguments
        .file
        .as_ref()
        .or(arguments.policy.as_ref())
        .map_or_else(Policy::built_in, Policy::load)?;
    let lines = explain(&policy, arguments.at.unwrap_or_else(Timestamp::now));
    terminal.lines(&lines)?;
    Ok(Exit::Success)
}

fn explain(policy: &Policy, at: Timestamp) -> Vec<String> {
    let age = policy.max_age_seconds.map_or_else(
        || "within its Valid-Until, which it must have".to_owned(),
        |most| format!("at most {} old", text::span(most)),
    );
    let purpose = match policy.purpose {
        Purpose::Historical => format!(
            "historical: old metadata and expired keys prove origin. Under current, metadata must be {age}."
        ),
        Purpose::Current => format!("current: keys must be valid, and metadata {age}."),
    };
    let files = if policy.require.all_files {
        "every file, apart from configuration"
    } else {
        "code, and every file that a package owns, apart from configuration"
    };
    let require = &policy.require;
    let more = [
        (
            require.observation_digest,
            "a separately kept observation digest",
        ),
        (require.whole_run, "a launch that was watched throughout"),
        (require.memory_compared, "all code compared in memory"),
        (require.no_anonymous_code, "no anonymous executable memory"),
        (
            require.custody,
            "a subject that could replace neither report nor collector",
        ),
        (require.modes, "at rest, no added set-uid or set-gid bit"),
        (require.no_missing, "at rest, no missing file"),
        (
            !require.collector_sha256.is_empty(),
            "a collector with a listed hash",
        ),
        (
            !require.collector_commit.is_empty(),
            "a collector from a listed commit",
        ),
    ];
    let more: String = more
        .iter()
        .filter(|(asked, _)| *asked)
        .map(|(_, what)| format!("; {what}"))
        .collect();
    let mut lines = vec![
        format!("Digest    sha256:{}", policy.digest),
        format!("Purpose   {purpose}"),
        format!("Requires  {files}{more}."),
    ];
    for publisher in &policy.publishers {
        lines.extend([
            String::new(),
            format!(
                "Publisher {}{}",
                publisher.name,
                if publisher.built_in {
                    " (keys built in)"
                } else {
                    ""
                }
            ),
        ]);
        lines.extend(terms(publisher).map(|term| format!("  {term}")));
        publisher
            .fingerprints
            .iter()
            .for_each(|primary| describe_key(policy, primary, at, &mut lines));
    }
    if policy.publishers.is_empty() {
        lines.extend([
            String::new(),
            "warning: no publisher is approved, so no file can be verified.".to_owned(),
        ]);
    }
    let mut rules: Vec<String> = policy
        .revoked
        .iter()
        .map(|key| format!("Revoked   {key}"))
        .collect();
    for pin in &policy.pins {
        let path = pin
            .path
            .as_ref()
            .map(|path| format!(" at {path}, even against its package"))
            .unwrap_or_default();
        rules.push(format!("Pin       {}{path}: {}", pin.sha256, pin.reason));
    }
    rules.extend(
        policy
            .expected
            .iter()
            .map(|expected| format!("Expect    {}", expected.path)),
    );
    for excuse in &policy.excuses {
        let when = if excuse.when == Reason::ALL {
            "for any reason".to_owned()
        } else {
            format!(
                "when {}",
                list(excuse.when.iter().map(|reason| reason.name()))
            )
        };
        rules.push(format!(
            "Excuse    {} {when}: {}",
            excuse.path, excuse.reason
        ));
        if excuse.path.matches_anywhere() {
            rules.push(
                "  warning: this also matches in system folders such as /usr/lib; ./ stands for a launch's working folder."
                    .to_owned(),
            );
        }
        if excuse
            .when
            .iter()
            .any(|reason| reason.is_lack_of_evidence())
        {
            rules.push(
                "  warning: this excuses missing evidence, so a bundle's author can hide a mismatch there."
                    .to_owned(),
            );
        }
    }
    lines.extend(
        (!rules.is_empty())
            .then(String::new)
            .into_iter()
            .chain(rules),
    );
    lines
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    text::some_of(items.into_iter().map(|item| item.to_string()), usize::MAX)
}

fn terms(publisher: &Publisher) -> impl Iterator<Item = String> {
    let scopes = [
        ("origins", list(&publisher.origins)),
        ("suites", list(&publisher.suites)),
        ("packages", list(&publisher.packages)),
        ("paths", list(&publisher.paths)),
    ];
    let scopes: Vec<String> = scopes
        .iter()
        .filter(|(_, scope)| !scope.is_empty())
        .map(|(name, scope)| format!("{name} {scope}"))
        .collect();
    let scope = if scopes.is_empty() {
        "any package at any path".to_owned()
    } else {
        format!("only {}", scopes.join("; "))
    };
    [
        Some(format!(
            "may vouch for {scope}, with signatures by {}",
            counted(publisher.min_signatures, "key")
        )),
        (!publisher.builds_for.is_empty())
            .then(|| format!("builds for {}", list(&publisher.builds_for))),
        (!publisher.frozen.is_empty()).then(|| {
            let suites = publisher
                .frozen
                .iter()
                .map(|(suite, last)| format!("{suite} since {}", last.0));
            format!(
                "frozen, and current beside fresh security or updates metadata: {}",
                list(suites)
            )
        }),
        publisher.allow_weak.then(|| {
            "warning: weak signatures (SHA-1, short keys) count for historical purposes".to_owned()
        }),
        publisher
            .approved_by
            .as_ref()
            .map(|who| format!("approved by {who}")),
        publisher
            .reason
            .as_ref()
            .map(|why| format!("reason: {why}")),
    ]
    .into_iter()
    .flatten()
}

fn describe_key(policy: &Policy, primary: &Fingerprint, at: Timestamp, lines: &mut Vec<String>) {
    let states = policy.keys.states(primary);
    lines.push(
        format!(
            "  {primary}  {}",
            states
                .first()
                .and_then(|key| key.user_id.as_deref())
                .unwrap_or_default()
        )
        .trim_end()
        .to_owned(),
    );
    if states.is_empty() && policy.keys.export(primary).is_some() {
        lines.push("    warning: the key cannot be used: its curve is not supported (Brainpool, secp256k1), or it has no valid self-signature.".to_owned());
    } else if states.is_empty() {
        lines.push("    warning: no keyring of this policy holds the key. A bundle's copy serves for historical purposes only.".to_owned());
    }
    for key in states
        .iter()
        .filter(|key| key.can_sign || key.subkey.is_none())
    {
        let name = key.subkey.as_ref().map_or_else(
            || "primary key".to_owned(),
            |subkey| format!("subkey {subkey}"),
        );
        let is_listed = key
            .subkey
            .iter()
            .chain([primary])
            .any(|key| policy.revoked.contains(key));
        lines.push(format!(
            "    {name} {}",
            if is_listed {
                "is revoked by this policy".to_owned()
            } else {
                validity(key, at)
            }
        ));
    }
}

pub(super) fn validity(key: &KeyState, at: Timestamp) -> String {
    let day = |time: Timestamp| time.strftime("%Y-%m-%d").to_string();
    match (
        key.compromised,
        key.retired,
        key.expires
            .map(|end| (day(end), end.as_second() - at.as_second())),
    ) {
        (true, ..) => "is REVOKED as compromised, and proves nothing".to_owned(),
        (_, Some(retired), _) => {
            format!(
                "was retired on {}, and serves historical purposes only",
                day(retired)
            )
        }
        (.., Some((end, ..=0))) => format!("expired on {end}, and serves historical purposes only"),
        (.., Some((end, left @ ..=SOON_SECONDS))) => {
            format!("expires on {end} (warning: in {})", text::span(left))
        }
        (.., Some((end, _))) => format!("expires on {end}"),
        (.., None) => "does not expire".to_owned(),
    }
}
