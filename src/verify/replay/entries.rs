//! Which links, folders and special files of a root at rest are not as their packages ship them.

use std::collections::{HashMap, HashSet};

use super::binding::{Binder, Binding, Bound};
use super::missing::Exclusions;
use super::placement::Placement;
use super::proofs::Proofs;
use crate::family::deb::prove::{Role, Shape};
use crate::messages::text;
use crate::verify::observation::{File, Kind};
use crate::verify::reason::Reason;

/// The entries that belong among the verdict's files. One that is as it was shipped, or that no
/// archive at hand speaks of, does not.
pub(super) fn changed<'a>(
    proofs: &'a Proofs<'a>,
    placement: &Placement<'a>,
    binder: &Binder<'a>,
    exclusions: &Exclusions,
) -> Vec<(&'a File, Bound<'a>)> {
    let observation = proofs.observation();
    let mut hides_members: HashMap<usize, _> = HashMap::new();
    for absent in placement
        .absent
        .iter()
        .filter(|absent| absent.member.role == Role::Fixed && !exclusions.cover(absent.member))
    {
        hides_members.extend(absent.behind.map(|link| (link.id, absent)));
    }
    let with_foreign_content =
        std::cell::LazyCell::new(|| folders_with_foreign_content(proofs, placement));

    let changed = |entry: &'a File| {
        let is_shipped =
            !placement.claims(entry).is_empty() || placement.displaced(entry).is_some();
        let hidden = hides_members.get(&entry.id);
        if !is_shipped && !entry.is_code() && hidden.is_none() {
            return None;
        }
        let bound = binder.bind(entry);
        let is_sound = match &bound.binding {
            Binding::Equal(..) | Binding::Relocated(..) | Binding::Diverted(..) => true,
            // The link is as its package has it, though the policy does not let that publisher vouch for it.
            Binding::Open(Reason::KeyNotApproved, _)
                if equals_any_member(entry, proofs, placement, binder) =>
            {
                true
            }
            // dpkg never replaces a folder with a link, so an upgrade can leave one where a link is shipped.
            Binding::Changed(Reason::LinkChanged, _) if entry.kind == Kind::Folder => {
                !with_foreign_content.contains(&entry.path.0[..])
            }
            // Another package has turned a file into a folder.
            Binding::Contradicted(..) => {
                entry.kind == Kind::Folder && placement.is_shipped_folder(entry)
            }
            _ => false,
        };
        match hidden {
            _ if is_sound => None,
            Some(absent) if !is_shipped => {
                let detail = format!(
                    "{} ships {} below it, and it is a link that leads to no folder within the root",
                    absent.package.identity,
                    text::lossless(&absent.member.path)
                );
                Some((
                    entry,
                    Bound {
                        binding: Binding::Changed(Reason::LinkChanged, detail),
                        claimant: Some(absent.package),
                    },
                ))
            }
            _ => Some((entry, bound)),
        }
    };
    observation.entries.iter().filter_map(changed).collect()
}

fn equals_any_member<'a>(
    entry: &'a File,
    proofs: &Proofs<'a>,
    placement: &Placement<'a>,
    binder: &Binder<'a>,
) -> bool {
    let (observation, observed) = (proofs.observation(), binder.observed(entry));
    placement.claims(entry).iter().all(|claim| {
        let shipped = observation.shipped_path(entry, claim);
        let archives = proofs
            .of_name(&observation.packages[claim.package].identity.name)
            .iter();
        archives
            .flat_map(|proof| proof.at(&shipped))
            .any(|member| member.shape != Shape::Folder && observed.equals(member))
    })
}

/// The paths of the folders that hold, at any depth, something that no signed archive ships.
fn folders_with_foreign_content<'a>(
    proofs: &Proofs<'a>,
    placement: &Placement<'_>,
) -> HashSet<&'a [u8]> {
    let observation = proofs.observation();
    let all = observation.files.iter().chain(&observation.entries);
    let mut folders = HashSet::new();
    for foreign in all.filter(|file| file.kind != Kind::Folder && placement.claims(file).is_empty())
    {
        let path = &foreign.path.0[..];
        // The folders above one that is already there are there too.
        let _ = memchr::memrchr_iter(b'/', path).all(|slash| folders.insert(&path[..slash]));
    }
    folders
}
