//! What locks change about files that no archive ships.
//!
//! Elsewhere such a file is merely not packaged, and an excuse for a project's folder covers it. In
//! an environment, where only locked packages belong, it is foreign. Nothing here can make a file
//! `locked` or `verified`.

mod links;
pub(super) mod lists;
pub(super) mod unlocked;

use std::borrow::Cow;
use std::collections::HashSet;

use super::Replay;
use super::binding::{Binder, Binding, Bound};
use super::standing::spellings;
use crate::messages::error::Result;
use crate::messages::text;
use crate::verify::family::{Families, LockScope};
use crate::verify::layout;
use crate::verify::observation::{File, Kind, Observation};
use crate::verify::reason::Reason;

pub(super) struct Locks<'a> {
    /// Of the families that the policy locks, and of those that the bundle was made for. So leaving
    /// the lock out of a replay does not turn locked files into excused ones.
    scopes: Vec<LockScope<'a>>,
    /// By family and root, the canonical paths of the folders that installers fill.
    install_folders: HashSet<(&'a str, usize, Vec<u8>)>,
}

/// How a path comes to lie in an environment.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// An interpreter can load any file here as code.
    PackageFolder,
    InstallFolder,
}

impl<'a> Locks<'a> {
    pub(super) fn new(replay: &Replay<'a>, observation: &'a Observation) -> Self {
        let chains = &replay.bundle.manifest.chains;
        let mut scopes = LockScope::all(replay.families, replay.policy);
        scopes.retain(|scope| {
            scope.has_locks() || chains.iter().any(|chain| chain.family == scope.family)
        });
        let mut install_folders = HashSet::new();
        for root in &observation.roots {
            for folder in &root.install_folders {
                install_folders.insert((
                    &*folder.family,
                    root.id,
                    layout::canonical(&folder.path.0),
                ));
            }
        }
        Self {
            scopes,
            install_folders,
        }
    }

    pub(super) fn narrow(
        &self,
        observation: &'a Observation,
        families: &Families,
    ) -> Result<Cow<'a, Observation>> {
        LockScope::narrow(&self.scopes, observation, families)
    }

    /// The locks that answer for a canonical path, if it lies in an environment.
    fn environment(
        &self,
        root: usize,
        path: &[u8],
        observation: &Observation,
    ) -> Option<(&LockScope<'a>, Place)> {
        let in_package_folder = |scope: &&LockScope<'a>| {
            layout::up_to_folder(path, scope.rules.package_folder_names()).is_some()
        };
        let in_install_folder = |scope: &&LockScope<'a>| {
            let mut folders = memchr::memchr_iter(b'/', path).map(|slash| path[..slash].to_vec());
            !self.install_folders.is_empty()
                && folders
                    .any(|folder| self.install_folders.contains(&(scope.family, root, folder)))
        };
        let scopes = || {
            self.scopes
                .iter()
                .filter(|scope| scope.applies(path, observation))
        };
        let by_name = scopes()
            .find(in_package_folder)
            .map(|scope| (scope, Place::PackageFolder));
        by_name.or_else(|| Some((scopes().find(in_install_folder)?, Place::InstallFolder)))
    }

    /// Gives a more exact reason than the archives alone could.
    pub(super) fn refine<'b>(
        &self,
        file: &'b File,
        bound: Bound<'b>,
        binder: &Binder<'b>,
    ) -> Bound<'b> {
        let observation = binder.proofs.observation;
        let has_rules = observation.imports.is_some()
            || !self.scopes.is_empty()
            || !binder.proofs.trust.policy.locks.is_empty();
        if !has_rules || file.kind != Kind::Regular {
            return bound;
        }
        let refined = match &bound.binding {
            Binding::Contradicted(proof, _)
                if proof.archive().contents.for_installer.runs_script =>
            {
                replaced_by_script(file, binder)
            }
            Binding::Relocated(..) => self.unshipped(file, Reason::NotPackaged, &bound, binder),
            Binding::Open(reason, _) if file.problem.is_none() => {
                self.unshipped(file, *reason, &bound, binder)
            }
            _ => None,
        };
        Bound {
            binding: refined.unwrap_or(bound.binding),
            ..bound
        }
    }

    /// For a file that equals no member at its path, for this reason.
    fn unshipped<'b>(
        &self,
        file: &File,
        reason: Reason,
        bound: &Bound<'b>,
        binder: &Binder<'b>,
    ) -> Option<Binding<'b>> {
        let (proofs, observation) = (binder.proofs, binder.proofs.observation);
        let path = layout::canonical(observation.path_in_root(file));
        let is_a_systems = bound
            .claimant
            .is_some_and(|package| proofs.family(package).environments().is_none());
        if layout::is_bytecode(&path) {
            return match (file.is_code(), &observation.imports) {
                // The system package's archive may yet show that it is a member.
                _ if is_a_systems && reason.is_lack_of_evidence() => None,
                (true, Some(_)) => Some(Binding::Open(Reason::Bytecode, None)),
                (false, _) if reason == Reason::LauncherDiffers => {
                    Some(Binding::Open(Reason::Generated, None))
                }
                _ => None,
            };
        }
        if is_a_systems {
            return None;
        }
        let environment = self.environment(file.root, &path, observation);
        if !file.is_code() && environment.is_some_and(|(scope, _)| scope.rules.is_record(&path)) {
            return Some(Binding::Open(Reason::Generated, None));
        }
        if reason == Reason::EditableInstall {
            let (package, sha256) = bound.claimant.zip(file.sha256)?;
            let rules = proofs.family(package).environments()?;
            let own_path = observation.path_in_root(file);
            let detail =
                "an editable install claims it, and no installer writes such a file for one";
            return (!rules.may_be_editable(sha256, own_path, package))
                .then(|| not_shipped(Reason::NotInLock, detail));
        }
        if !matches!(
            reason,
            Reason::NotPackaged | Reason::NotInArchive | Reason::Generated
        ) {
            return None;
        }
        let mut own_archives = bound
            .claimant
            .into_iter()
            .flat_map(|package| proofs.of(package));
        if own_archives.any(|proof| proof.archive().contents.for_installer.runs_script) {
            return Some(not_shipped(
                Reason::InstallScript,
                Reason::InstallScript.meaning(),
            ));
        }
        match (environment, bound.claimant) {
            (_, Some(package)) => {
                let detail = format!(
                    "the locked archive of {} does not ship it",
                    package.identity
                );
                Some(not_shipped(Reason::NotInLock, &detail))
            }
            (Some((_, place)), None) if place == Place::PackageFolder || file.is_code() => {
                Some(not_shipped(
                    Reason::NotInLock,
                    "it lies in an environment, and no locked package ships it",
                ))
            }
            _ if file.is_code() || file.imported => {
                let lock =
                    lists::enclosing(&spellings(&file.path, observation), proofs.trust.policy)?;
                let detail = format!(
                    "it lies in the folder that {} lists, and is not in that list",
                    lock.file
                );
                Some(not_shipped(Reason::NotInLock, &detail))
            }
            _ => None,
        }
    }
}

/// Such a file is required whether or not its name says that it is code.
fn not_shipped<'b>(reason: Reason, detail: &str) -> Binding<'b> {
    Binding::Changed(reason, detail.to_owned())
}

/// An install script may put the program for this platform, from another locked package, in the
/// place of its own. Any other change stays a mismatch.
fn replaced_by_script<'b>(file: &File, binder: &Binder<'b>) -> Option<Binding<'b>> {
    let own_name = layout::last_name(&file.path.0);
    let (proof, member) = binder.members_like(file).iter().find(|(proof, member)| {
        proof.prefix().is_some()
            && member.mode & 0o111 != 0
            && layout::last_name(&member.name) == own_name
    })?;
    let detail = format!(
        "its package has an install script, and these are the bytes of {} in {}",
        text::lossless(&member.name),
        proof.package()
    );
    Some(not_shipped(Reason::InstallScript, &detail))
}
