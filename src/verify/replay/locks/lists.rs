//! Holding a file against the policy's locked lists of files.

use crate::encoding::digest::Digest;
use crate::verify::observation::{self, Kind};
use crate::verify::replay::binding::{Binding, what_it_is};
use crate::verify::replay::decision::InLists;
use crate::verify::trust::{Lock, LockedFiles, Policy, Spellings};
use crate::verify::verdict::{File, Status};

const AFTER_MISMATCH: &str = "Treat it as tampered with until you know what changed it. After an \
    upgrade that you have reviewed, write the list anew with `distproof policy lock`.";

/// What the lists say of a file whose path one of them has.
pub(in crate::verify::replay) struct Listing<'a> {
    pub(in crate::verify::replay) answer: InLists,
    /// The lock that decides, with its position in the policy.
    lock: (usize, &'a Lock),
    listed: Digest,
}

/// The lists whose `paths` take in this one.
pub(super) fn at<'a>(
    path: &Spellings,
    policy: &'a Policy,
) -> impl Iterator<Item = (usize, &'a Lock, &'a LockedFiles)> {
    let locks = policy.locks.iter().enumerate();
    let lists = locks.filter_map(|(position, lock)| Some((position, lock, lock.files()?)));
    lists.filter(|(_, lock, _)| path.absolute.iter().any(|path| lock.covers(path)))
}

/// A list that describes a folder whole, in which this path lies.
pub(super) fn enclosing<'a>(path: &Spellings, policy: &'a Policy) -> Option<&'a Lock> {
    at(path, policy)
        .find(|(.., files)| files.encloses(path))
        .map(|(_, lock, _)| lock)
}

impl<'a> Listing<'a> {
    /// Where several lists have the path, the reviewer has approved each of their hashes.
    pub(in crate::verify::replay) fn of(
        file: &observation::File,
        path: &Spellings,
        policy: &'a Policy,
    ) -> Option<Self> {
        let found = match file.kind {
            Kind::Regular => Some(file.sha256.filter(|_| file.problem.is_none())?),
            // The process chose the name.
            Kind::MemoryFile => return None,
            _ => None,
        };
        let listed = at(path, policy).flat_map(|(position, lock, files)| {
            files
                .hashes(path)
                .iter()
                .map(move |listed| ((position, lock), *listed))
        });
        let (lock, listed) = listed.min_by_key(|(_, listed)| Some(*listed) != found)?;
        let answer = if Some(listed) == found {
            InLists::SameHash
        } else {
            InLists::OtherHash
        };
        Some(Self {
            answer,
            lock,
            listed,
        })
    }

    /// Names the list in the verdict, if the file's status comes from it.
    pub(in crate::verify::replay) fn describe(
        &self,
        observed: &observation::File,
        binding: &Binding<'_>,
        file: &mut File,
    ) {
        let (position, lock) = self.lock;
        match (self.answer, file.status, binding) {
            (InLists::SameHash, Status::Locked, Binding::Equal(..)) => {}
            (InLists::SameHash, Status::Locked, _) => {
                (file.lock, file.chain, file.member) = (Some(position), None, None);
                if matches!(binding, Binding::Relocated(..) | Binding::Diverted(..)) {
                    file.package = None;
                }
            }
            (InLists::OtherHash, Status::Mismatch, _) if file.detail.is_none() => {
                let found = observed.sha256.map_or_else(
                    || format!("this is {}", what_it_is(observed)),
                    |sha256| format!("the observed one is {sha256}"),
                );
                file.lock = Some(position);
                file.detail = Some(format!(
                    "{} has the SHA-256 {} for it, and {found}",
                    lock.file, self.listed
                ));
                file.next_step = Some(AFTER_MISMATCH.to_owned());
            }
            _ => {}
        }
    }
}
