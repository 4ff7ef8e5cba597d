//! `distproof store`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Exit;
use super::judging::Judging;
use super::retain::Sources;
use super::terminal::Terminal;
use super::workspace::{Lifetime, StoreChoice, Workspace};
use crate::family;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::messages::text::counted;
use crate::retain::Request;
use crate::store::{Access, Store};
use crate::verify::bundle::BlobKind;
use crate::verify::observation::Observation;
use crate::verify::proof::Direct;
use crate::verify::trust::{Policy, Purpose, Trust};

/// Look after the evidence that is kept for later runs
#[derive(clap::Subcommand)]
#[command(after_help = "\
The store is $DISTPROOF_HOME/store, or else distproof/store in $XDG_DATA_HOME (~/.local/share).

Examples:
  distproof store sync
  distproof store sync --store s3://team/evidence
  distproof store add /srv/mirror old.bundle
  distproof store gc --apply")]
pub(super) enum Command {
    /// Import repositories, loose files and bundles; `gc` never deletes them
    #[command(after_help = "Example:\n  distproof store add /srv/mirror old.bundle")]
    Add {
        /// Files or folders
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        store: StoreChoice,
    },
    /// Retain evidence for every package that is installed now, and list what could not be had
    #[command(after_help = "Example:\n  distproof store sync --strict")]
    Sync {
        /// The root whose packages are meant
        #[arg(long, value_name = "DIR", default_value = "/")]
        root: PathBuf,
        /// Exit 3 if any package is left without evidence, or evidence could not be shared
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        sources: Sources,
        #[command(flatten)]
        judging: Judging,
    },
    /// List the packages whose chains are in the store
    #[command(after_help = "Example:\n  distproof store list")]
    List(StoreChoice),
    /// Read every blob, and drop the damaged ones; exits 1 if anything is wrong
    #[command(after_help = "Example:\n  distproof store verify")]
    Verify(StoreChoice),
    /// Find what no installed package, `store add` or thin bundle needs
    #[command(after_help = "Example:\n  distproof store gc --apply")]
    Gc {
        /// Delete it; without this nothing changes
        #[arg(long)]
        apply: bool,
        /// Also keep what is installed in this root (repeatable) [always kept: /, and roots that
        /// were synced]
        #[arg(long, value_name = "DIR")]
        root: Vec<PathBuf>,
        #[command(flatten)]
        store: StoreChoice,
    },
}

pub(super) fn run(command: &Command, terminal: &Terminal) -> Result<Exit> {
    let success = |lines: Vec<String>| terminal.lines(&lines).map(|()| Exit::Success);
    match command {
        Command::Add { paths, store } => {
            let store = &store.open(Access::Shared, terminal)?.store;
            terminal.lines(&add(paths, store, terminal)?)?;
            store.report_on_bucket(terminal);
            Ok(incomplete_if(store.has_unshared_evidence()))
        }
        Command::List(store) => success(list(&store.open(Access::Shared, terminal)?)?),
        Command::Gc { apply, root, store } => success(gc(
            &store.open(Access::Exclusive, terminal)?.store,
            root,
            *apply,
        )?),
        Command::Verify(store) => verify(&store.open(Access::Shared, terminal)?.store, terminal),
        Command::Sync {
            root,
            strict,
            sources,
            judging,
        } => {
            let is_complete = sync(root, sources, judging, terminal)?;
            Ok(incomplete_if(*strict && !is_complete))
        }
    }
}

fn incomplete_if(is_incomplete: bool) -> Exit {
    if is_incomplete {
        Exit::Incomplete
    } else {
        Exit::Success
    }
}

fn verify(store: &Store, terminal: &Terminal) -> Result<Exit> {
    let (intact, faults) = store.verify_shared(terminal).unwrap_or_else(|| {
        let faults = store.verify(terminal)?;
        Ok((store.blobs()?.len(), faults))
    })?;
    terminal.lines(&faults)?;
    let (next_step, exit) = if faults.is_empty() {
        ("", Exit::Success)
    } else {
        (
            " Restore lost evidence with `distproof store add` or `store sync`.",
            Exit::Fail,
        )
    };
    let (blobs, faults) = (counted(intact, "blob"), counted(faults.len(), "fault"));
    terminal.lines(&[format!("{blobs} intact, {faults}.{next_step}")])?;
    Ok(exit)
}

/// Says whether the store that was asked for now has evidence for every package.
fn sync(root: &Path, sources: &Sources, judging: &Judging, terminal: &Terminal) -> Result<bool> {
    let (policy, installed) = (judging.policy()?, with_packages(root)?);
    let workspace = sources.workspace(Lifetime::Lasting, terminal)?;
    let request = workspace.request(sources, &Direct, terminal);
    let gaps = family::fetchers().sync(&installed, &judging.trust(&policy), &request)?;
    workspace.store.report_on_bucket(terminal);
    let mut lines: Vec<String> = gaps
        .iter()
        .map(|gap| format!("no evidence for {}: {}", gap.package, gap.detail))
        .collect();
    let is_shared = !workspace.store.has_unshared_evidence();
    let all = installed.packages.len();
    lines.push(format!(
        "The {}store has evidence for {} of {}.",
        if is_shared { "" } else { "local " },
        all - gaps.len(),
        counted(all, "installed package")
    ));
    terminal.lines(&lines)?;
    Ok(gaps.is_empty() && is_shared)
}

#[cfg(target_os = "linux")]
use crate::collect::installed;

#[cfg(not(target_os = "linux"))]
fn installed(_: &Path) -> Result<Observation> {
    Err(Error::new(
        "installed packages can be read only on Linux",
        "Run this command on the machine that has them.",
    ))
}

fn with_packages(root: &Path) -> Result<Observation> {
    let installed = installed(root)?;
    if installed.packages.is_empty() {
        return Err(Error::new(
            format!("{} has no installed packages", root.display()),
            "Name the top of a root file system with --root.",
        ));
    }
    Ok(installed)
}

fn add(paths: &[PathBuf], store: &Store, terminal: &Terminal) -> Result<Vec<String>> {
    let policy = Policy::built_in()?;
    let trust = Trust::new(&policy, Purpose::Historical, jiff::Timestamp::now());
    let add = |path: &PathBuf| {
        terminal.stage(&format!("Reading {}", path.display()), 0);
        let record =
            family::fetchers().add(path, &trust, &Request::offline(store, &Direct, terminal))?;
        let mut kinds: BTreeMap<BlobKind, usize> = BTreeMap::new();
        record
            .blobs
            .iter()
            .for_each(|blob| *kinds.entry(blob.kind).or_default() += 1);
        if kinds.is_empty() {
            let cause = format!(
                "{} holds no usable signed metadata, index, archive or key",
                path.display()
            );
            return Err(Error::new(
                cause,
                "Name a repository tree, a bundle, or files from one. Metadata needs its \
                 signature.",
            ));
        }
        let kinds: Vec<String> = kinds
            .iter()
            .map(|(kind, count)| counted(*count, &format!("{} file", kind.name())))
            .collect();
        Ok(format!("Added {}: {}.", path.display(), kinds.join(", ")))
    };
    paths.iter().map(add).collect()
}

fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

fn list(workspace: &Workspace) -> Result<Vec<String>> {
    let store = &workspace.store;
    let inventory = store
        .shared_inventory()
        .unwrap_or_else(|| store.inventory())?;
    let linked = inventory
        .packages
        .iter()
        .map(|(package, digest)| format!("{package}  sha256:{digest}"));
    let unused = inventory
        .unused_archives
        .iter()
        .map(|digest| format!("an added archive that no run has used  sha256:{digest}"));
    let mut lines: Vec<String> = linked.chain(unused).collect();
    lines.push(format!(
        "{} holds {} ({}).",
        workspace.place(),
        counted(inventory.blobs, "blob"),
        size(inventory.bytes)
    ));
    Ok(lines)
}

fn gc(store: &Store, named: &[PathBuf], apply: bool) -> Result<Vec<String>> {
    if let Some(address) = store.bucket_address() {
        return Err(Error::new(
            format!("nothing is deleted from {address}, since others' thin bundles may need it"),
            "Leave out --store to clean the local store.",
        ));
    }
    let mut roots = vec![installed(Path::new("/"))?];
    for root in named {
        roots.push(with_packages(root)?);
    }
    let sweep = store.plan_sweep(roots, &with_packages)?;
    if apply {
        store.sweep(&sweep)?;
    }
    let (verb, next_step) = if apply {
        ("Deleted", "")
    } else {
        ("Would delete", " Pass --apply to do so.")
    };
    let total = format!(
        "{} ({})",
        counted(sweep.files.len(), "file"),
        size(sweep.files.iter().map(|(_, bytes)| bytes).sum())
    );
    let packages = sweep
        .packages
        .iter()
        .map(|package| format!("not needed: {package}"));
    Ok(packages
        .chain([format!(
            "{verb} {total}.{}",
            if sweep.files.is_empty() {
                ""
            } else {
                next_step
            }
        )])
        .collect())
}
