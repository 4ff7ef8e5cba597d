//! `distproof policy init`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::terminal::Terminal;
use super::{Exit, existing};
use crate::bundle::{BlobKind, Bundle};
use crate::error::{During, Result};
use crate::replay::{Options, replay};
use crate::text::{printable, shell_word};
use crate::trust::{Fingerprint, Keyring, Policy, Purpose};
use crate::verdict::{Status, Verdict};
use crate::{disk, limits};

const TEMPLATE: &str = include_str!("../../policy/draft.toml");
/// Where the template takes the publishers.
const PUBLISHERS: &str = "# PUBLISHERS\n";
/// A draft with more pins than this would not be read.
const MOST_PINS: usize = 20;

/// Draft a commented policy for a person to review; it approves no key by itself
#[derive(clap::Args)]
#[command(after_help = "\
Every key in the draft is commented out. With -o, the keys are saved beside it in FILE's name with
.keys.asc, as key material only.

Examples:
  distproof policy init run.bundle -o audit.toml
  distproof policy init -o machine.toml")]
pub(super) struct Arguments {
    /// Draft from this bundle's signers and files [default: from the keys that this machine's apt trusts]
    #[arg(value_name = "BUNDLE")]
    bundle: Option<PathBuf>,
    /// Where to write the draft [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace existing files
    #[arg(long, requires = "output")]
    force: bool,
}

/// Keys that sign together, with what they were seen to sign.
#[derive(Default)]
struct Candidate {
    keys: BTreeSet<String>,
    origin: Option<String>,
    packages: BTreeSet<String>,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let existing = existing(arguments.force);
    let keyring_path = arguments.output.as_ref().map(|path| path.with_extension("keys.asc"));
    arguments.output.iter().chain(&keyring_path).try_for_each(|path| existing.check(path))?;
    let (keys, verdict) = match &arguments.bundle {
        Some(path) => from_bundle(path).map(|(keys, verdict)| (keys, Some(verdict)))?,
        None => (crate::retain::machine_keys(), None),
    };
    let armored: Vec<u8> =
        keys.primaries().filter_map(|primary| keys.export_armored(primary)).flatten().collect();
    let keyring_path = keyring_path.filter(|_| !armored.is_empty());
    let keyring_name =
        keyring_path.as_ref().and_then(|path| path.file_name()).map(|name| name.to_string_lossy());

    let candidates = verdict.as_ref().map_or_else(|| one_for_each_key(&keys), signers);
    let publishers: String = candidates
        .iter()
        .map(|(name, candidate)| publisher(name, candidate, &keys, keyring_name.as_deref()))
        .collect();
    let draft = TEMPLATE.replace(PUBLISHERS, &publishers) + &verdict.as_ref().map(pins).unwrap_or_default();
    let Some(output) = &arguments.output else {
        return terminal.output(|out| out.write_all(draft.as_bytes())).map(|()| Exit::Success);
    };
    keyring_path.iter().try_for_each(|path| disk::write(path, &armored, existing))?;
    disk::write(output, draft.as_bytes(), existing)?;
    let name = shell_word(&output.to_string_lossy());
    terminal.say(&format!("Wrote {name}. It approves nothing yet: uncomment what you trust, then run `distproof policy check {name}`."));
    Ok(Exit::Success)
}

fn from_bundle(path: &Path) -> Result<(Keyring, Verdict)> {
    let bundle = Bundle::open(path)?;
    let verdict = replay(
        &bundle,
        &Policy::built_in()?,
        &Options { purpose: Some(Purpose::Historical), ..Options::default() },
    )?;
    let mut keys = Keyring::default();
    let blobs = bundle.manifest.blobs.iter().filter(|blob| blob.kind == BlobKind::Key);
    for blob in blobs.filter_map(|blob| bundle.blobs().get(&blob.sha256)) {
        let _ = keys.add(&disk::read_sized(blob.open().during("read", path)?, 0, path, limits::BUNDLE_KEYS)?);
    }
    Ok((keys, verdict))
}

fn one_for_each_key(keys: &Keyring) -> BTreeMap<String, Candidate> {
    let candidate = |primary: &Fingerprint| {
        let user = keys.states(primary).into_iter().next().and_then(|key| key.user_id).unwrap_or_default();
        let name =
            format!("{} {:.8}", user.split('<').next().unwrap_or_default().trim(), primary.to_string());
        (name, Candidate { keys: BTreeSet::from([primary.to_string()]), ..Candidate::default() })
    };
    keys.primaries().map(candidate).collect()
}

fn signers(verdict: &Verdict) -> BTreeMap<String, Candidate> {
    let mut candidates: BTreeMap<String, Candidate> = BTreeMap::new();
    for chain in &verdict.chains {
        let candidate =
            candidates.entry(chain.origin.clone().unwrap_or_else(|| chain.title.clone())).or_default();
        candidate.origin.clone_from(&chain.origin);
        candidate.keys.extend(
            chain
                .signers
                .iter()
                .filter(|signer| signer.signature == "good")
                .filter_map(|signer| signer.primary.clone()),
        );
        // A distribution ships anything, so only a vendor gets a list of packages.
        let archives =
            chain.indexes.iter().flat_map(|index| &index.archives).filter(|_| chain.publishers.is_empty());
        candidate.packages.extend(archives.map(|archive| archive.package.name.clone()));
    }
    candidates
}

/// A TOML string on one line, whatever the text holds.
fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text).replace('\\', "\\\\").replace('"', "\\\""))
}

/// A pattern that matches only this text.
fn literal(text: &str) -> String {
    quoted(&globset::escape(text))
}

fn publisher(name: &str, candidate: &Candidate, keys: &Keyring, keyring: Option<&str>) -> String {
    let mut lines = vec![
        "[[publisher]]".to_owned(),
        format!("name = {}", quoted(name.trim())),
        "fingerprints = [".to_owned(),
    ];
    for fingerprint in &candidate.keys {
        let state = fingerprint.parse().ok().and_then(|primary| keys.states(&primary).into_iter().next());
        let about = state.map(|key| {
            format!(
                " # \"{}\", {}",
                key.user_id.as_deref().unwrap_or_default(),
                super::policy_check::validity(&key, Timestamp::now())
            )
        });
        lines.push(format!("  \"{fingerprint}\",{}", printable(&about.unwrap_or_default())));
    }
    lines.push("]".to_owned());
    lines.extend(keyring.map(|keyring| format!("keyring = {}", quoted(keyring))));
    lines.extend(candidate.origin.as_ref().map(|origin| format!("origins = [{}]", literal(origin))));
    if !candidate.packages.is_empty() {
        lines.push(format!(
            "packages = [{}]",
            candidate.packages.iter().map(|name| literal(name)).collect::<Vec<_>>().join(", ")
        ));
    }
    lines.extend([
        "approved_by = \"your name\"".to_owned(),
        "reason = \"how you confirmed the fingerprints\"".to_owned(),
    ]);
    lines.iter().map(|line| format!("# {line}\n")).chain(["\n".to_owned()]).collect()
}

fn pins(verdict: &Verdict) -> String {
    let unpackaged = verdict
        .files
        .iter()
        .filter(|file| file.blocking && file.status == Status::Unverified && file.package.is_none());
    let pin = |file: &crate::verdict::File| {
        Some(format!(
            "\n## {}\n# [[pin]]\n# sha256 = \"{}\"\n# reason = \"why you accept these bytes\"\n",
            printable(&file.path),
            file.sha256?
        ))
    };
    unpackaged.filter_map(pin).take(MOST_PINS).collect()
}
