//! A policy in words: who is approved for what, when their keys expire, and what a pass requires.

use std::fmt::Display;

use jiff::Timestamp;

use super::builders;
use crate::messages::text::{self, counted};
use crate::verify::reason::Reason;
use crate::verify::trust::{
    Excuse, Fingerprint, KeyState, Lock, LockContent, Origin, Policy, Publisher, Purpose,
};

/// An expiry this near is worth a warning.
const SOON_SECONDS: i64 = 90 * 86_400;

/// The lines that describe a policy, with its keys judged at the given time.
pub(crate) fn describe(policy: &Policy, at: Timestamp) -> Vec<String> {
    let mut lines = vec![
        format!("Digest    sha256:{}", policy.digest),
        format!("Purpose   {}", purpose(policy)),
        format!("Requires  {}.", requirements(policy).join("; ")),
    ];
    for publisher in &policy.publishers {
        let built_in = if publisher.built_in {
            " (keys built in)"
        } else {
            ""
        };
        lines.push(String::new());
        lines.push(format!("Publisher {}{built_in}", publisher.name));
        lines.extend(indented(terms(publisher)));
        for primary in &publisher.fingerprints {
            lines.extend(indented(key_lines(policy, primary, at)));
        }
    }
    lines.extend(policy.builders.iter().flat_map(builders::describe));
    if policy.publishers.is_empty() && policy.builders.is_empty() {
        lines.push(String::new());
        lines.push("warning: no publisher is approved, so no file can be verified.".to_owned());
    }
    let rules = rules(policy);
    if !rules.is_empty() {
        lines.push(String::new());
        lines.extend(rules);
    }
    lines
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    text::some_of(items.into_iter().map(|item| item.to_string()), usize::MAX)
}

fn purpose(policy: &Policy) -> String {
    let fresh = match policy.max_age_seconds {
        Some(seconds) => format!("at most {} old", text::exact_span(seconds)),
        None => "within its own period of validity, which it must state".to_owned(),
    };
    match policy.purpose {
        Purpose::Historical => format!(
            "historical: old metadata and expired keys prove origin. Under current, metadata must \
             be {fresh}."
        ),
        Purpose::Current => format!("current: keys must be valid, and metadata {fresh}."),
    }
}

fn requirements(policy: &Policy) -> Vec<&'static str> {
    let require = &policy.require;
    let files = if require.all_files {
        "every file, apart from configuration"
    } else {
        "code, and every file that a package owns, apart from configuration"
    };
    let optional = [
        (
            require.observation_digest,
            "a separately kept observation digest",
        ),
        (require.whole_run, "a launch that was watched throughout"),
        (require.imports, "the code that interpreters read"),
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
    let required = optional
        .into_iter()
        .filter_map(|(is_required, what)| is_required.then_some(what));
    [files].into_iter().chain(required).collect()
}

/// What a publisher may vouch for, and on which conditions.
fn terms(publisher: &Publisher) -> Vec<String> {
    let mut terms = vec![format!(
        "may vouch for {}, with signatures by {}",
        scope(publisher),
        counted(publisher.min_signatures, "key")
    )];
    if !publisher.families.is_empty() {
        terms.push(format!(
            "only for packages of the family {}",
            list(&publisher.families)
        ));
    }
    if !publisher.builds_for.is_empty() {
        terms.push(format!("builds for {}", list(&publisher.builds_for)));
    }
    if !publisher.frozen.is_empty() {
        let frozen = publisher.frozen.iter();
        let suites = list(frozen.map(|(suite, last)| format!("{suite} since {}", last.0)));
        terms.push(format!(
            "frozen, and current beside fresh security or updates metadata: {suites}"
        ));
    }
    if publisher.allow_sha1 {
        terms.push("its chains may have a SHA-1 link, under either purpose".to_owned());
    }
    if publisher.allow_weak {
        let warning = "warning: weak signatures (SHA-1, short keys) count for historical purposes";
        terms.push(warning.to_owned());
    }
    terms.extend(
        publisher
            .approved_by
            .iter()
            .map(|who| format!("approved by {who}")),
    );
    terms.extend(publisher.reason.iter().map(|why| format!("reason: {why}")));
    terms
}

fn scope(publisher: &Publisher) -> String {
    let limits = [
        ("origins", list(&publisher.origins)),
        ("suites", list(&publisher.suites)),
        ("packages", list(&publisher.packages)),
        ("paths", list(&publisher.paths)),
    ];
    let limits: Vec<String> = (limits.iter())
        .filter(|(_, patterns)| !patterns.is_empty())
        .map(|(name, patterns)| format!("{name} {patterns}"))
        .collect();
    if limits.is_empty() {
        "any package at any path".to_owned()
    } else {
        format!("only {}", limits.join("; "))
    }
}

/// A primary key with its owner, and the validity of each of its keys that matters.
fn key_lines(policy: &Policy, primary: &Fingerprint, at: Timestamp) -> Vec<String> {
    let keys = policy.keys.states(primary);
    let owner = keys
        .first()
        .and_then(|key| key.user_id.as_deref())
        .unwrap_or_default();
    let mut lines = vec![format!("{primary}  {owner}").trim_end().to_owned()];
    if keys.is_empty() {
        let problem = if policy.keys.export(primary).is_some() {
            "the key cannot be used: its curve is not supported (Brainpool, secp256k1), or it has \
             no valid self-signature."
        } else {
            "no keyring of this policy holds the key. A bundle's copy serves for historical \
             purposes only."
        };
        lines.push(format!("  warning: {problem}"));
    }
    for key in keys
        .iter()
        .filter(|key| key.can_sign || key.subkey.is_none())
    {
        let name = match &key.subkey {
            Some(subkey) => format!("subkey {subkey}"),
            None => "primary key".to_owned(),
        };
        let mut fingerprints = key.subkey.iter().chain([primary]);
        if fingerprints.any(|fingerprint| policy.revoked.contains(fingerprint)) {
            lines.push(format!("  {name} is revoked by this policy"));
        } else {
            lines.push(format!("  {name} {}", validity(key, at)));
        }
    }
    lines
}

/// Completes the sentence "The key ...".
pub(super) fn validity(key: &KeyState, at: Timestamp) -> String {
    let day = |time: Timestamp| time.strftime("%Y-%m-%d");
    if key.compromised {
        return "is REVOKED as compromised, and proves nothing".to_owned();
    }
    if let Some(retired) = key.retired {
        return format!(
            "was retired on {}, and serves historical purposes only",
            day(retired)
        );
    }
    let Some(expires) = key.expires else {
        return "does not expire".to_owned();
    };
    let last_day = day(expires);
    match expires.as_second() - at.as_second() {
        ..=0 => format!("expired on {last_day}, and serves historical purposes only"),
        left @ ..=SOON_SECONDS => {
            format!("expires on {last_day} (warning: in {})", text::span(left))
        }
        _ => format!("expires on {last_day}"),
    }
}

/// The revoked keys, locks, pins, expected files and excuses.
fn rules(policy: &Policy) -> Vec<String> {
    let mut lines = Vec::new();
    for key in &policy.revoked {
        lines.push(format!("Revoked   {key}"));
    }
    lines.extend(policy.locks.iter().flat_map(lock_lines));
    lines.extend(
        policy
            .archives
            .iter()
            .map(|rule| builders::archive(rule, policy)),
    );
    for pin in &policy.pins {
        let place = match &pin.path {
            Some(path) => format!(" at {path}, even against its package"),
            None => String::new(),
        };
        lines.push(format!("Pin       {}{place}: {}", pin.sha256, pin.reason));
    }
    for expected in &policy.expected {
        lines.push(format!("Expect    {}", expected.path));
    }
    lines.extend(policy.excuses.iter().flat_map(excuse_lines));
    lines
}

fn lock_lines(lock: &Lock) -> Vec<String> {
    let reason = lock.reason.as_ref().map(|reason| format!(": {reason}"));
    let mut lines = vec![format!(
        "Lock      {} ({}){}",
        lock.file,
        lock.format(),
        reason.unwrap_or_default()
    )];
    match &lock.content {
        LockContent::Files(files) => {
            let under = files
                .under
                .as_ref()
                .map(|under| format!(" under {}", text::lossless(under)));
            lines.push(format!(
                "  approves {}{}",
                counted(files.len(), "file"),
                under.unwrap_or_default()
            ));
        }
        LockContent::Packages(index) => {
            let packages = index.locked.packages.iter();
            let published =
                packages.filter(|package| matches!(package.origin, Origin::Archives(_)));
            let (strong, weak): (Vec<_>, Vec<_>) = published.partition(|package| {
                package
                    .archives()
                    .iter()
                    .any(|archive| archive.hash.is_usable())
            });
            lines.push(format!(
                "  approves the archives of {}",
                counted(strong.len(), "package")
            ));
            if !weak.is_empty() {
                let names = text::some_of(weak.iter().map(|package| &package.name), 5);
                lines.push(format!(
                    "  warning: it has no SHA-256 or SHA-512 hash for {names}."
                ));
            }
        }
    }
    if !lock.paths.is_empty() {
        lines.push(format!("  only at {}", list(&lock.paths)));
    }
    lines
}

fn excuse_lines(excuse: &Excuse) -> Vec<String> {
    let when = if Reason::ALL
        .iter()
        .all(|reason| excuse.when.contains(reason) == reason.is_covered_by_wildcard())
    {
        "for any reason".to_owned()
    } else {
        format!(
            "when {}",
            list(excuse.when.iter().map(|reason| reason.name()))
        )
    };
    let birth = if excuse.written_in_run {
        ", if the run created the file"
    } else {
        ""
    };
    let mut lines = vec![format!(
        "Excuse    {} {when}{birth}: {}",
        excuse.path, excuse.reason
    )];
    let mut warn = |warning: &str| lines.push(format!("  warning: {warning}"));
    if excuse.path.matches_anywhere() {
        warn(
            "this also matches in system folders such as /usr/lib; ./ stands for a launch's \
             working folder.",
        );
    }
    if excuse
        .when
        .iter()
        .any(|reason| reason.is_lack_of_evidence())
    {
        warn("this excuses missing evidence, so a bundle's author can hide a mismatch there.");
    }
    lines
}
