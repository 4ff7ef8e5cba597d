//! `distproof policy init`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::terminal::Terminal;
use super::{Exit, existing};
use crate::messages::error::{During, Result};
use crate::messages::text::{printable, shell_word};
use crate::report::draft::{self, literal, quoted};
use crate::resources::{disk, limits};
use crate::store::{Memo, Workload};
use crate::verify::bundle::{BlobKind, Bundle};
use crate::verify::replay::Options;
use crate::verify::trust::{Fingerprint, Keyring, Policy, Purpose};
use crate::verify::verdict::Verdict;

const TEMPLATE: &str = include_str!("../../policy/draft.toml");
/// Where the template takes the publishers.
const PUBLISHERS: &str = "# PUBLISHERS\n";
/// The name under which a trial of the draft finds the bundle's keys.
const TRIAL_KEYRING: &str = "keys";

/// Draft a commented policy for a person to review; it approves no key by itself
#[derive(clap::Args)]
#[command(after_help = "\
Every key in the draft is commented out. With -o, the keys are saved beside it in FILE's name with
.keys.asc, as key material only. Each file that would still block gets a commented pin or excuse, or
is listed with the reason why it gets none.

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
    let keyring_path = arguments
        .output
        .as_ref()
        .map(|path| path.with_extension("keys.asc"));
    arguments
        .output
        .iter()
        .chain(&keyring_path)
        .try_for_each(|path| existing.check(path))?;
    let bundle = arguments.bundle.as_ref().map(Bundle::open).transpose()?;
    let keys = match arguments.bundle.as_ref().zip(bundle.as_ref()) {
        Some((path, bundle)) => keys_in(bundle, path)?,
        None => crate::family::fetchers().machine_keys(),
    };
    let armored: Vec<u8> = keys
        .primaries()
        .filter_map(|primary| keys.export_armored(primary))
        .flatten()
        .collect();
    let keyring_path = keyring_path.filter(|_| !armored.is_empty());
    let keyring_name = keyring_path
        .as_ref()
        .and_then(|path| path.file_name())
        .map(|name| name.to_string_lossy());

    let (candidates, files) = match &bundle {
        Some(bundle) => from_bundle(bundle, &keys, &armored)?,
        None => (one_for_each_key(&keys), String::new()),
    };
    let commented = |(name, candidate): (&String, &Candidate)| {
        let lines = publisher(name, candidate, &keys, keyring_name.as_deref());
        lines
            .iter()
            .map(|line| format!("# {line}\n"))
            .collect::<String>()
            + "\n"
    };
    let draft = TEMPLATE.replace(
        PUBLISHERS,
        &candidates.iter().map(commented).collect::<String>(),
    ) + &files;
    let Some(output) = &arguments.output else {
        return terminal
            .output(|out| out.write_all(draft.as_bytes()))
            .map(|()| Exit::Success);
    };
    keyring_path
        .iter()
        .try_for_each(|path| disk::write(path, &armored, existing))?;
    disk::write(output, draft.as_bytes(), existing)?;
    let name = shell_word(&output.to_string_lossy());
    terminal.say(&format!("Wrote {name}. It approves nothing yet: uncomment what you trust, then run `distproof policy check {name}`."));
    Ok(Exit::Success)
}

/// The bundle's signers, and the draft for the files that block once those are approved.
fn from_bundle(
    bundle: &Bundle,
    keys: &Keyring,
    armored: &[u8],
) -> Result<(BTreeMap<String, Candidate>, String)> {
    let memo = Memo::new(None, Workload::Batch(Default::default()));
    let options = Options {
        purpose: Some(Purpose::Historical),
        ..Options::default()
    };
    let replay = |policy: &Policy| memo.replay(bundle, policy, &options, &crate::family::provers());
    let candidates = signers(&replay(&Policy::built_in()?)?);

    let keyring = (!armored.is_empty()).then_some(TRIAL_KEYRING);
    let publishers: Vec<String> = candidates
        .iter()
        .flat_map(|(name, candidate)| publisher(name, candidate, keys, keyring))
        .collect();
    let trial = |entries: &str| {
        let source = format!(
            "version = 1\ninclude = [\"debian\", \"ubuntu\"]\n{}\n{entries}",
            publishers.join("\n")
        );
        replay(
            &Policy::parse(source, &|_| Ok(armored.to_vec()))
                .map_err(|error| error.about("the draft"))?,
        )
    };
    Ok((candidates, draft::for_files(bundle, &trial)?))
}

fn keys_in(bundle: &Bundle, path: &Path) -> Result<Keyring> {
    let mut keys = Keyring::default();
    let blobs = bundle
        .manifest
        .blobs
        .iter()
        .filter(|blob| blob.kind == BlobKind::Key);
    for blob in blobs.filter_map(|blob| bundle.blobs().get(&blob.sha256)) {
        let _ = keys.add(&disk::read_sized(
            blob.open().during("read", path)?,
            0,
            path,
            limits::BUNDLE_KEYS,
        )?);
    }
    Ok(keys)
}

fn one_for_each_key(keys: &Keyring) -> BTreeMap<String, Candidate> {
    let candidate = |primary: &Fingerprint| {
        let user = keys
            .states(primary)
            .into_iter()
            .next()
            .and_then(|key| key.user_id)
            .unwrap_or_default();
        let name = format!(
            "{} {:.8}",
            user.split('<').next().unwrap_or_default().trim(),
            primary.to_string()
        );
        (
            name,
            Candidate {
                keys: BTreeSet::from([primary.to_string()]),
                ..Candidate::default()
            },
        )
    };
    keys.primaries().map(candidate).collect()
}

fn signers(verdict: &Verdict) -> BTreeMap<String, Candidate> {
    let mut candidates: BTreeMap<String, Candidate> = BTreeMap::new();
    for chain in &verdict.chains {
        let candidate = candidates
            .entry(chain.origin.clone().unwrap_or_else(|| chain.title.clone()))
            .or_default();
        candidate.origin = chain.origin.clone().filter(|origin| !origin.is_empty());
        candidate.keys.extend(
            chain
                .signers
                .iter()
                .filter(|signer| signer.signature == "good")
                .filter_map(|signer| signer.primary.clone()),
        );
        // A distribution ships anything, so only a vendor gets a list of packages.
        let archives = chain
            .indexes
            .iter()
            .flat_map(|index| &index.archives)
            .filter(|_| chain.publishers.is_empty());
        candidate
            .packages
            .extend(archives.map(|archive| archive.package.name.clone()));
    }
    candidates.retain(|_, candidate| !candidate.keys.is_empty());
    candidates
}

/// The lines of a publisher's TOML table.
fn publisher(
    name: &str,
    candidate: &Candidate,
    keys: &Keyring,
    keyring: Option<&str>,
) -> Vec<String> {
    let mut lines = vec![
        "[[publisher]]".to_owned(),
        format!(
            "name = {}",
            quoted(if name.trim().is_empty() {
                "unnamed"
            } else {
                name.trim()
            })
        ),
        "fingerprints = [".to_owned(),
    ];
    for fingerprint in &candidate.keys {
        let state = fingerprint
            .parse()
            .ok()
            .and_then(|primary| keys.states(&primary).into_iter().next());
        let about = state.map(|key| {
            format!(
                " # \"{}\", {}",
                key.user_id.as_deref().unwrap_or_default(),
                super::policy_check::validity(&key, Timestamp::now())
            )
        });
        lines.push(format!(
            "  \"{fingerprint}\",{}",
            printable(&about.unwrap_or_default())
        ));
    }
    lines.push("]".to_owned());
    lines.extend(keyring.map(|keyring| format!("keyring = {}", quoted(keyring))));
    lines.extend(
        candidate
            .origin
            .as_ref()
            .map(|origin| format!("origins = [{}]", quoted(&literal(origin.as_bytes())))),
    );
    if !candidate.packages.is_empty() {
        lines.push(format!(
            "packages = [{}]",
            candidate
                .packages
                .iter()
                .map(|name| quoted(&literal(name.as_bytes())))
                .collect::<Vec<_>>()
                .join(", ")
        ));
    }
    lines.extend([
        "approved_by = \"your name\"".to_owned(),
        "reason = \"how you confirmed the fingerprints\"".to_owned(),
    ]);
    lines
}
