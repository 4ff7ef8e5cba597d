//! Finding Debian's evidence: in folders, the store, apt's files, mirrors and snapshot services.

mod apt;
mod examiner;
mod folder;
mod gather;
mod hook;
mod import;
mod mirror;
mod places;
mod search;
mod snapshots;
mod source;
mod stored;
mod updates;
mod want;

use std::path::Path;

use self::examiner::Examiner;
use self::places::Places;
use super::Deb;
use super::prove::{DEB, FAMILY, Form};
use crate::messages::error::Result;
use crate::retain::{Fetch, Found, Goal, Hook, Request, Retained, claim_listed_files};
use crate::verify::observation::Observation;
use crate::verify::proof::{Wanted, WantedMembers};
use crate::verify::trust::{Keyring, Trust};

impl Fetch for Deb {
    fn check_mirror(&self, line: &str) -> Result<()> {
        mirror::Address::parse(line).map(drop)
    }

    fn fetch(&self, goal: &Goal<'_>, trust: Trust<'_>, request: &Request<'_>) -> Result<Retained> {
        gather::gather(goal, trust, request, None)
    }

    fn import(&self, path: &Path, trust: Trust<'_>, request: &Request<'_>) -> Result<Retained> {
        let Request {
            store,
            reader,
            progress,
            ..
        } = *request;
        import::import(
            path,
            &Examiner {
                store,
                reader,
                wanted: &WantedMembers::default(),
                progress,
            },
            trust,
        )
    }

    fn guess_packages(&self, list: &mut Observation, request: &Request<'_>) -> Result<()> {
        let folder = folder::Folder::walk(request.from)?;
        let archives: Vec<Found> = folder.all(Form::Archive).collect();
        let unpack = |archive: &Found| {
            (DEB.unpack)(&mut archive.open().ok()?, &Wanted::Everything, &|| false).ok()
        };
        claim_listed_files(list, FAMILY, &archives, unpack, request);
        Ok(())
    }

    fn machine_keys(&self) -> Keyring {
        Places::find(&[])
            .as_ref()
            .map(Places::keys)
            .unwrap_or_default()
    }

    fn hook(&self) -> Option<&'static dyn Hook> {
        Some(&hook::AptHook)
    }
}
