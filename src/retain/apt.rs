//! Evidence through apt: what it has on disk, and what its repositories serve.
//!
//! apt does the downloading, so that its proxies, credentials and transports work. It runs on
//! private state, with the machine's hooks cleared, so it needs no root and changes nothing.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::folder::Folder;
use super::source::{Found, Offer, Source};
use crate::chain::deb::stanza::stanzas;
use crate::chain::deb::{Entry, Listing, package};
use crate::chain::{Checksums, Unapproved};
use crate::observation::PackageId;
use crate::progress::Progress;
use crate::trust::Keyring;
use crate::{disk, text};

/// Where the machine's apt keeps things.
pub(super) struct Places {
    lists: PathBuf,
    archives: PathBuf,
    trusted: PathBuf,
    trusted_parts: PathBuf,
    sources: PathBuf,
    source_parts: PathBuf,
}

/// apt's lists, with a way to download what they name.
pub(super) struct Apt<'a> {
    lists: Folder,
    lists_path: PathBuf,
    state: TempDir,
    architectures: &'a BTreeSet<String>,
    downloaded: Mutex<Folder>,
    progress: &'a dyn Progress,
}

impl Places {
    /// `None` on a machine without apt.
    pub(super) fn find() -> Option<Self> {
        let items = [
            "Dir::State::lists/d",
            "Dir::Cache::archives/d",
            "Dir::Etc::trusted/f",
            "Dir::Etc::trustedparts/d",
            "Dir::Etc::sourcelist/f",
            "Dir::Etc::sourceparts/d",
        ];
        let arguments = items
            .iter()
            .enumerate()
            .flat_map(|(position, item)| [format!("P{position}"), (*item).to_owned()]);
        let output =
            Command::new("apt-config").arg("shell").args(arguments).stdin(Stdio::null()).output().ok()?;
        let output = String::from_utf8(output.stdout).ok()?;
        let [lists, archives, trusted, trusted_parts, sources, source_parts] =
            std::array::from_fn(|position| {
                let quoted = output
                    .lines()
                    .find_map(|line| line.strip_prefix(&format!("P{position}='"))?.strip_suffix('\''));
                PathBuf::from(quoted.unwrap_or_default().replace(r"'\''", "'"))
            });
        Some(Self { lists, archives, trusted, trusted_parts, sources, source_parts })
    }

    /// The lists, the cached archives and the keys that the sources name.
    pub(super) fn on_disk(&self) -> Folder {
        let mut files = self.key_files();
        files.extend(files_in(&self.lists).filter(|path| is_wanted_list(path)));
        files.extend(files_in(&self.archives));
        Folder::of_files("apt's files on disk", files)
    }

    /// apt tells nobody a source's Signed-By, so the source files are read for it. They are among
    /// the results themselves, since they can hold a key inline.
    pub(super) fn key_files(&self) -> Vec<PathBuf> {
        let sources: Vec<PathBuf> = files_in(&self.source_parts).chain([self.sources.clone()]).collect();
        let mut files: BTreeSet<PathBuf> =
            files_in(&self.trusted_parts).chain([self.trusted.clone()]).collect();
        for source in sources.iter().filter_map(|path| fs::read_to_string(path).ok()) {
            let lines = source
                .lines()
                .filter(|line| line.to_lowercase().contains("signed-by") || line.starts_with([' ', '\t']));
            let words = lines.flat_map(|line| line.split([' ', '\t', ',', '=', '[', ']']));
            files.extend(words.filter(|word| word.starts_with('/')).map(PathBuf::from));
        }
        files.into_iter().chain(sources).collect()
    }
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths: BTreeSet<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.into_iter()
}

fn is_wanted_list(path: &Path) -> bool {
    path.file_name()
        .map(|name| name.to_string_lossy())
        .is_some_and(|name| name.contains("Release") || name.contains("_Packages"))
}

impl<'a> Apt<'a> {
    /// Downloads by the lists that the machine already has.
    pub(super) fn by_own_lists(
        places: &Places,
        architectures: &'a BTreeSet<String>,
        progress: &'a dyn Progress,
    ) -> io::Result<Self> {
        let mut apt = Self::new(architectures, progress)?;
        apt.lists_path.clone_from(&places.lists);
        Ok(apt)
    }

    /// Fetches fresh lists. A repository that cannot be reached is reported and left out.
    pub(super) fn updated(
        architectures: &'a BTreeSet<String>,
        progress: &'a dyn Progress,
    ) -> io::Result<Self> {
        let mut apt = Self::new(architectures, progress)?;
        progress.stage("Fetching repository metadata through apt", 0);
        apt.report(&apt.command("apt-get").arg("update").output()?);
        apt.lists = Folder::shallow("", std::slice::from_ref(&apt.lists_path), is_wanted_list);
        Ok(apt)
    }

    fn new(architectures: &'a BTreeSet<String>, progress: &'a dyn Progress) -> io::Result<Self> {
        // Run by root, apt downloads as its own user, who must be able to get here.
        let state = disk::temporary(0o755).tempdir()?;
        let lists_path = state.path().join("lists");
        for folder in ["lists/partial", "cache/archives/partial", "downloads"] {
            fs::create_dir_all(state.path().join(folder))?;
        }
        #[cfg(unix)]
        if let Ok(partial) = fs::read_to_string("/etc/passwd") {
            let sandbox_user =
                partial.lines().find_map(|line| line.strip_prefix("_apt:")?.split(':').nth(1)?.parse().ok());
            // Only root can give the folder away, and only root's apt changes its user.
            let _ = std::os::unix::fs::chown(state.path().join("downloads"), sandbox_user, None);
        }
        fs::write(state.path().join("status"), "")?;
        fs::write(state.path().join("apt.conf"), CONFIGURATION)?;
        let nothing = || Folder::of_files("", Vec::new());
        Ok(Self {
            lists: nothing(),
            lists_path,
            state,
            architectures,
            downloaded: Mutex::new(nothing()),
            progress,
        })
    }

    fn command(&self, program: &str) -> Command {
        let state = self.state.path();
        let mut command = Command::new(program);
        command.arg("-c").arg(state.join("apt.conf"));
        let paths = [
            ("Dir::State::lists", self.lists_path.clone()),
            ("Dir::State::status", state.join("status")),
            ("Dir::State::extended_states", state.join("extended_states")),
            ("Dir::Cache", state.join("cache")),
            ("Dir::Cache::archives", state.join("cache/archives")),
            ("Dir::Cache::pkgcache", state.join("cache/pkgcache.bin")),
        ];
        for (option, path) in paths {
            command.arg("-o").arg(format!("{option}={}", path.display()));
        }
        for architecture in self.architectures.iter().filter(|architecture| is_plain(architecture)) {
            command.arg("-o").arg(format!("APT::Architectures::={architecture}"));
        }
        command.current_dir(state.join("downloads")).env("LC_ALL", "C").stdin(Stdio::null());
        command
    }

    fn report(&self, output: &Output) {
        let errors = String::from_utf8_lossy(&output.stderr);
        let is_news = |line: &&str| {
            line.starts_with("E: ") || line.starts_with("W: Failed") || line.starts_with("W: GPG")
        };
        for line in errors.lines().filter(is_news).filter(|line| !line.starts_with("E: Some ")).take(10) {
            self.progress.notice(&format!("apt: {}", text::shortened(&without_credentials(&line[3..]), 400)));
        }
    }

    fn download(&self, entries: &[&Entry<Unapproved>]) -> io::Result<()> {
        let request =
            |package: &PackageId| format!("{}:{}={}", package.name, package.architecture, package.version);
        let is_safe = |package: &&PackageId| {
            [&package.name, &package.version, &package.architecture].into_iter().all(|part| is_plain(part))
        };
        let wanted: BTreeSet<&PackageId> =
            entries.iter().map(|entry| entry.package()).filter(is_safe).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        self.progress
            .stage(&format!("Downloading {} through apt", text::counted(wanted.len(), "archive")), 0);
        // One unknown package makes apt-get download nothing, so apt-cache first says which it knows.
        let known = self
            .command("apt-cache")
            .args(["show", "--"])
            .args(wanted.iter().map(|package| request(package)))
            .output()?;
        let known: BTreeSet<PackageId> = stanzas(&known.stdout)
            .filter_map(package::identity)
            .filter(|package| wanted.contains(package))
            .collect();
        if !known.is_empty() {
            self.report(
                &self.command("apt-get").args(["download", "--"]).args(known.iter().map(request)).output()?,
            );
        }
        *self.downloaded.lock().unwrap_or_else(PoisonError::into_inner) =
            Folder::shallow("", &[self.state.path().join("downloads")], |_| true);
        Ok(())
    }
}

/// Only package indexes are fetched. Dates are left to the policy.
const CONFIGURATION: &str = r#"
#clear APT::Update;
#clear DPkg;
#clear AptCli::Hooks;
#clear Acquire::IndexTargets;
Acquire::IndexTargets::deb::Packages {
  MetaKey "$(COMPONENT)/binary-$(ARCHITECTURE)/Packages";
  flatMetaKey "Packages";
  ShortDescription "Packages";
  Description "$(RELEASE)/$(COMPONENT) $(ARCHITECTURE) Packages";
  flatDescription "$(RELEASE) Packages";
  Optional "false";
};
Acquire::Languages "none";
Acquire::Check-Valid-Until "false";
Dir::Cache::srcpkgcache "";
APT::Color "false";
quiet "1";
"#;

/// Whether apt will take the word as a name or version, and never as an option or a pattern.
fn is_plain(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.:~_".contains(&byte))
}

/// Cuts user and password out of each URL.
fn without_credentials(line: &str) -> String {
    let cut = |word: &str| match word
        .split_once("://")
        .and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)))
    {
        Some((scheme, rest)) => format!("{scheme}://{rest}"),
        None => word.to_owned(),
    };
    line.split(' ').map(cut).collect::<Vec<_>>().join(" ")
}

impl Source for Apt<'_> {
    fn name(&self) -> &str {
        "apt's repositories"
    }

    fn keys(&self) -> Keyring {
        Keyring::default()
    }

    fn offers(&self) -> Vec<Offer> {
        self.lists.offers()
    }

    fn indexes(&self, offer: &Offer, listing: &Listing<Unapproved>) -> Vec<Found> {
        self.lists.indexes(offer, listing)
    }

    fn archives(&self, entry: &Entry<Unapproved>, signed: &Checksums) -> Vec<Found> {
        self.downloaded.lock().unwrap_or_else(PoisonError::into_inner).archives(entry, signed)
    }

    fn fetch(&self, entries: &[&Entry<Unapproved>]) {
        if let Err(error) = self.download(entries) {
            self.progress.notice(&format!("cannot run apt: {error}"));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_credential_reaches_a_message() {
        assert_eq!(
            super::without_credentials("Failed to fetch https://me:p@ss@host/a  401"),
            "Failed to fetch https://host/a  401"
        );
    }
}
