//! Asking the user's own package manager for archives, so that its index, proxies and credentials
//! apply. No package's code may run meanwhile, so nothing is started from an observed environment.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use reqwest::Url;

use super::Want;
use crate::encoding::digest::Digest;
use crate::retain::http::Failure;
use crate::verify::family::LockScope;
use crate::verify::observation::{Observation, PackageId};

pub(crate) trait Client: Sync {
    fn name(&self) -> &'static str;

    /// The files in its cache that may be the wanted archive.
    fn cached(&self, want: &Want<'_>) -> Vec<PathBuf>;

    /// Downloads into an empty folder. All the packages have the same architecture.
    fn download(&self, wants: &[&Want<'_>], folder: &Path, launcher: &Launcher)
    -> Result<(), Miss>;

    /// The index or registry that it would get the package from. `folder` is an empty one to run in.
    fn index(&self, want: &Want<'_>, folder: &Path, launcher: &Launcher) -> Option<Url>;

    /// What that index serves as the archive's provenance.
    fn provenance(
        &self,
        archive: &Published<'_>,
        index: &Url,
        get: Get<'_>,
    ) -> Result<Vec<u8>, Failure>;

    /// Whether it builds a package for which it finds no archive.
    fn builds_from_source(&self) -> bool {
        false
    }
}

/// Downloads a small file.
pub(crate) type Get<'a> = &'a dyn Fn(&Url) -> Result<Vec<u8>, Failure>;

/// One archive of a package.
pub(crate) struct Published<'a> {
    pub(crate) package: &'a PackageId,
    pub(crate) sha256: Digest,
    /// Set if the lock gives it.
    pub(crate) file_name: Option<&'a str>,
}

/// Why a client gave no archive. Its own words stay out of the bundle, since they name addresses.
#[derive(Clone, Copy)]
pub(crate) enum Miss {
    NotInstalled,
    Unreachable,
    NoSuchArchive,
    Failed,
    OtherBytes,
}

impl Miss {
    pub(super) fn describe(self, client: &str) -> String {
        match self {
            Self::NotInstalled => format!("no {client} was found outside the observed environment"),
            Self::Unreachable => format!("{client} could not reach its index"),
            Self::NoSuchArchive => format!("{client} found no built archive of this version"),
            Self::Failed => format!("{client} failed to download it"),
            Self::OtherBytes => {
                format!("the archive that {client} downloaded is not a locked one of this build")
            }
        }
    }
}

/// Starts programs from the user's `PATH`, without the folders that the job's packages can fill.
pub(crate) struct Launcher {
    path: Vec<PathBuf>,
    distrusted: BTreeSet<PathBuf>,
}

impl Launcher {
    pub(super) fn new(scope: &LockScope<'_>, observation: &Observation) -> Self {
        let folders = observation
            .roots
            .iter()
            .flat_map(|root| &root.install_folders);
        let mut distrusted: BTreeSet<PathBuf> = folders
            .map(|folder| folder.path.to_string().into())
            .collect();
        // A job that works in / or in the home folder does not make every program its own.
        let project = observation
            .launch
            .as_ref()
            .map(|launch| PathBuf::from(&launch.working_folder));
        distrusted.extend(project.filter(|folder| {
            folder.parent().is_some() && Some(folder) != env::home_dir().as_ref()
        }));
        let mut launcher = Self {
            path: Vec::new(),
            distrusted,
        };
        let is_package_folder = |folder: &PathBuf| {
            scope
                .rules
                .package_folder_names()
                .iter()
                .any(|name| folder.iter().any(|part| part == *name))
        };
        launcher.path = env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .filter(|folder| {
                folder.is_absolute() && launcher.trusts(folder) && !is_package_folder(folder)
            })
            .collect();
        launcher
    }

    fn trusts(&self, path: &Path) -> bool {
        let real = path.canonicalize().unwrap_or_default();
        !path
            .ancestors()
            .chain(real.ancestors())
            .any(|folder| self.distrusted.contains(folder))
    }

    /// Each program of this name, in the order of `PATH`.
    pub(crate) fn find(&self, name: &str) -> Vec<PathBuf> {
        let programs = self.path.iter().map(|folder| folder.join(name));
        programs
            .filter(|program| program.is_file() && self.trusts(program))
            .collect()
    }

    /// Runs a program in a folder. The result is its standard output or, if it fails, its standard error.
    pub(crate) fn run(
        &self,
        program: &Path,
        arguments: &[OsString],
        folder: &Path,
    ) -> Result<String, String> {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(folder)
            .stdin(Stdio::null());
        command.env("PATH", env::join_paths(&self.path).unwrap_or_default());
        // These make an interpreter load further code, which can be the job's.
        for variable in ["NODE_OPTIONS", "NODE_PATH", "PYTHONPATH", "PYTHONSTARTUP"] {
            command.env_remove(variable);
        }
        match command.output() {
            Ok(output) if output.status.success() => {
                Ok(String::from_utf8_lossy(&output.stdout).into_owned())
            }
            Ok(output) => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// Whether a name or a version can be given to a client with no other meaning.
pub(crate) fn is_plain_word(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '@')
        && word
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "._-+!@/~".contains(character))
}
