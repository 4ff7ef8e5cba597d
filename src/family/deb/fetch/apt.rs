//! Evidence through apt: what it has on disk, and what its repositories serve.
//!
//! apt does the downloading, so that its proxies, credentials and transports work. It runs on
//! private state, with the machine's hooks cleared, so it needs no root and changes nothing.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::folder::Folder;
use super::places::{Places, files_in, lists_in};
use super::source::{Offer, Source};
use crate::family::deb::prove::Unapproved;
use crate::family::deb::prove::stanza::stanzas;
use crate::family::deb::prove::{Entry, Listing, package};
use crate::messages::progress::Progress;
use crate::messages::text;
use crate::resources::disk;
use crate::retain::Found;
use crate::verify::observation::PackageId;
use crate::verify::proof::Checksums;
use crate::verify::trust::Keyring;

/// apt's lists, with a way to download what they name.
pub(super) struct Apt<'a> {
    lists: Folder,
    lists_path: PathBuf,
    state: TempDir,
    architectures: &'a BTreeSet<String>,
    downloaded: Mutex<Folder>,
    /// Whether some repository or download failed, so that what is lacking may yet exist.
    has_failed: AtomicBool,
    progress: &'a dyn Progress,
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
        Self::new(architectures, progress)?.update()
    }

    /// Fetches the lists of other releases from the mirrors that the machine uses for its own.
    /// `None` if its sources already name them all.
    pub(super) fn for_releases(
        releases: &BTreeSet<&str>,
        architectures: &'a BTreeSet<String>,
        progress: &'a dyn Progress,
    ) -> io::Result<Option<Self>> {
        let apt = Self::new(architectures, progress)?;
        let format = "$(REPO_URI) $(RELEASE) $(COMPONENT)";
        let targets = apt
            .command("apt-get")
            .args(["indextargets", "--no-release-info", "--format", format])
            .output()?;
        let sources = sources_for(releases, &String::from_utf8_lossy(&targets.stdout));
        if sources.is_empty() {
            return Ok(None);
        }
        // A mirror's address can hold a password.
        let (mut list, path) = disk::temporary(0o600)
            .suffix(".list")
            .tempfile_in(apt.state.path())?
            .keep()?;
        list.write_all(sources.as_bytes())?;
        let settings = format!(
            "Dir::Etc::sourcelist \"{}\";\nDir::Etc::sourceparts \"/dev/null\";\n",
            path.display()
        );
        fs::write(
            apt.state.path().join("apt.conf"),
            [CONFIGURATION, &settings].concat(),
        )?;
        apt.update().map(Some)
    }

    fn update(mut self) -> io::Result<Self> {
        self.progress
            .stage("Fetching repository metadata through apt", 0);
        self.report(&self.command("apt-get").arg("update").output()?);
        self.lists = Folder::of_files("", lists_in(&self.lists_path).collect());
        Ok(self)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    /// The folder that holds what was fetched.
    pub(super) fn into_state(self) -> TempDir {
        self.state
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
            let sandbox_user = partial
                .lines()
                .find_map(|line| line.strip_prefix("_apt:")?.split(':').nth(1)?.parse().ok());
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
            has_failed: AtomicBool::new(false),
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
            command
                .arg("-o")
                .arg(format!("{option}={}", path.display()));
        }
        for architecture in self
            .architectures
            .iter()
            .filter(|architecture| is_plain(architecture))
        {
            command
                .arg("-o")
                .arg(format!("APT::Architectures::={architecture}"));
        }
        command
            .current_dir(state.join("downloads"))
            .env("LC_ALL", "C")
            .stdin(Stdio::null());
        command
    }

    fn report(&self, output: &Output) {
        let errors = String::from_utf8_lossy(&output.stderr);
        let is_news = |line: &&str| line.starts_with("E: ") || line.starts_with("W: Failed");
        let has_failed = !output.status.success() || errors.lines().any(|line| is_news(&line));
        self.has_failed.fetch_or(has_failed, Ordering::Relaxed);
        for line in errors
            .lines()
            .filter(is_news)
            .filter(|line| !line.starts_with("E: Some "))
            .take(10)
        {
            self.progress.notice(&format!(
                "apt: {}",
                text::shortened(&text::without_credentials(&line[3..]), 400)
            ));
        }
    }

    fn download(&self, entries: &[&Entry<Unapproved>]) -> io::Result<()> {
        let request = |package: &PackageId| {
            format!(
                "{}:{}={}",
                package.name, package.architecture, package.version
            )
        };
        let is_safe = |package: &&PackageId| {
            [&package.name, &package.version, &package.architecture]
                .into_iter()
                .all(|part| is_plain(part))
        };
        let wanted: BTreeSet<&PackageId> = entries
            .iter()
            .map(|entry| entry.package())
            .filter(is_safe)
            .collect();
        if wanted.is_empty() {
            return Ok(());
        }
        self.progress.stage(
            &format!(
                "Downloading {} through apt",
                text::counted(wanted.len(), "archive")
            ),
            0,
        );
        // One unknown package makes apt-get download nothing, so apt-cache first says which it
        // knows.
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
                &self
                    .command("apt-get")
                    .args(["download", "--"])
                    .args(known.iter().map(request))
                    .output()?,
            );
        }
        *self
            .downloaded
            .lock()
            .unwrap_or_else(PoisonError::into_inner) =
            Folder::of_files("", files_in(&self.state.path().join("downloads")).collect());
        Ok(())
    }
}

/// Only package indexes are fetched. Dates are left to the policy. A default release is cleared,
/// since apt refuses to work with lists that lack it, as those of a guest's release do.
const CONFIGURATION: &str = r#"
#clear APT::Update;
#clear APT::Default-Release;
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

/// Source lines for the releases that `targets` (address, suite and component on each line) lack:
/// each suite keeps its suffix, as in `-security`, under the other name. apt need not check them,
/// since every link is checked here.
fn sources_for(releases: &BTreeSet<&str>, targets: &str) -> String {
    let targets: Vec<(&str, &str, &str, &str)> = targets
        .lines()
        .filter_map(|line| {
            let [address, suite, component] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let (release, suffix) = suite.split_at(suite.find('-').unwrap_or(suite.len()));
            let is_of_a_release = ["", "-updates", "-security", "-backports"].contains(&suffix)
                && is_plain(release)
                && !component.starts_with('$');
            is_of_a_release.then_some((address, release, suffix, component))
        })
        .collect();
    let lacking = releases
        .iter()
        .filter(|release| is_plain(release) && !targets.iter().any(|target| target.1 == **release));
    let lines = lacking.flat_map(|release| {
        targets.iter().map(move |(address, _, suffix, component)| {
            format!("deb [trusted=yes] {address} {release}{suffix} {component}\n")
        })
    });
    lines.collect::<BTreeSet<_>>().into_iter().collect()
}

/// Whether apt will take the word as a name or version, and never as an option or a pattern.
fn is_plain(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+-.:~_".contains(&byte))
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
        self.downloaded
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .archives(entry, signed)
    }

    fn fetch(&self, entries: &[&Entry<Unapproved>]) {
        if let Err(error) = self.download(entries) {
            self.progress.notice(&format!("cannot run apt: {error}"));
        }
    }
}
