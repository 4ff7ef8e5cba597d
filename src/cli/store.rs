//! `distproof store`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Exit;
use super::judging::Judging;
use super::retain::{Sources, Workspace};
use super::terminal::Terminal;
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
  distproof store add /srv/mirror old.bundle
  distproof store gc --apply")]
pub(super) enum Command {
    /// Import repositories, loose files and bundles; `gc` never deletes them
    #[command(after_help = "Example:\n  distproof store add /srv/mirror old.bundle")]
    Add {
        /// Files or folders
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
    },
    /// Retain evidence for every package that is installed now, and list what could not be had
    #[command(after_help = "Example:\n  distproof store sync --strict")]
    Sync {
        /// The root whose packages are meant
        #[arg(long, value_name = "DIR", default_value = "/")]
        root: PathBuf,
        /// Exit 3 if any package is left without evidence
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        sources: Sources,
        #[command(flatten)]
        judging: Judging,
    },
    /// List the packages whose chains are in the store
    #[command(after_help = "Example:\n  distproof store list")]
    List,
    /// Read every blob, and drop the damaged ones; exits 1 if anything is wrong
    #[command(after_help = "Example:\n  distproof store verify")]
    Verify,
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
    },
}

pub(super) fn run(command: &Command, terminal: &Terminal) -> Result<Exit> {
    let open = |access: Access| Store::open(&Store::default_folder()?, access, terminal);
    match command {
        Command::Add { paths } => terminal
            .lines(&add(paths, &open(Access::Shared)?, terminal)?)
            .map(|()| Exit::Success),
        Command::List => terminal
            .lines(&list(&open(Access::Shared)?)?)
            .map(|()| Exit::Success),
        Command::Gc { apply, root } => terminal
            .lines(&gc(&open(Access::Exclusive)?, root, *apply)?)
            .map(|()| Exit::Success),
        Command::Verify => {
            let store = open(Access::Shared)?;
            let faults = store.verify(terminal)?;
            terminal.lines(&faults)?;
            let next_step = if faults.is_empty() {
                ""
            } else {
                " Restore lost evidence with `distproof store add` or `store sync`."
            };
            terminal.lines(&[format!(
                "{} intact, {}.{next_step}",
                counted(store.blobs()?.len(), "blob"),
                counted(faults.len(), "fault")
            )])?;
            Ok(if faults.is_empty() {
                Exit::Success
            } else {
                Exit::Fail
            })
        }
        Command::Sync {
            root,
            strict,
            sources,
            judging,
        } => {
            let (policy, installed) = (judging.policy()?, with_packages(root)?);
            let workspace = Workspace::open(terminal)?;
            let request = workspace.request(sources, &Direct, terminal);
            let gaps = family::fetchers().sync(&installed, &judging.trust(&policy), &request)?;
            let mut lines: Vec<String> = gaps
                .iter()
                .map(|gap| format!("no evidence for {}: {}", gap.package, gap.detail))
                .collect();
            let all = installed.packages.len();
            lines.push(format!(
                "The store has evidence for {} of {}.",
                all - gaps.len(),
                counted(all, "installed package")
            ));
            terminal.lines(&lines).map(|()| {
                if *strict && !gaps.is_empty() {
                    Exit::Incomplete
                } else {
                    Exit::Success
                }
            })
        }
    }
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

fn list(store: &Store) -> Result<Vec<String>> {
    let inventory = store.inventory()?;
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
        store.folder().display(),
        counted(inventory.blobs, "blob"),
        size(inventory.bytes)
    ));
    Ok(lines)
}

fn gc(store: &Store, named: &[PathBuf], apply: bool) -> Result<Vec<String>> {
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
