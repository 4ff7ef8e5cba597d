//! Which links, folders and special files of a root at rest are not as their packages ship them.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use super::binding::{Binder, Binding, Bound, what_it_is};
use super::missing::Exclusions;
use super::placement::Absent;
use crate::messages::text;
use crate::verify::layout;
use crate::verify::observation::{File, Kind};
use crate::verify::proof::{Member, Role, Shape};
use crate::verify::reason::Reason;
use crate::verify::trust::Pin;

/// The entries that belong among the verdict's files. One that is as it was shipped, or that
/// neither an archive at hand nor a pin speaks of, does not.
pub(super) fn changed<'a>(
    binder: &Binder<'a>,
    exclusions: &Exclusions,
) -> Vec<(&'a File, Bound<'a>)> {
    let placement = binder.placement;
    let absent = placement.absent.iter();
    let hidden: HashMap<usize, &Absent<'_>> = absent
        .filter(|absent| absent.member.role == Role::Fixed && !exclusions.cover(absent.member))
        .filter_map(|absent| Some((absent.behind?.id, absent)))
        .collect();
    let pinned = pins_by_entry(binder);
    let with_foreign_content = LazyCell::new(|| folders_with_foreign_content(binder));

    let is_sound = |entry: &'a File, binding: &Binding<'_>| match binding {
        Binding::Equal(..) | Binding::Relocated(..) | Binding::Diverted(..) => true,
        // The link is as its package has it, though the policy does not let that publisher vouch
        // for it.
        Binding::Open(Reason::KeyNotApproved, _) => {
            let observed = binder.observed(entry);
            every_claim_has(entry, binder, |member| observed.equals(member))
        }
        // An upgrade does not replace a folder with a link, so one can be left where a link to a
        // folder is shipped.
        Binding::Changed(Reason::LinkChanged, _) if entry.kind == Kind::Folder => {
            let stands_for_a_folder = |member: &Member| {
                exclusions.cover(member) || links_to_folder(member, entry, binder)
            };
            every_claim_has(entry, binder, stands_for_a_folder)
                && !with_foreign_content.contains(&entry.path.0[..])
        }
        // Another package has turned a file into a folder.
        Binding::Contradicted(..) => {
            entry.kind == Kind::Folder && placement.is_shipped_folder(entry)
        }
        _ => false,
    };
    let changed = |entry: &'a File| {
        let is_shipped =
            !placement.claims(entry).is_empty() || placement.displaced(entry).is_some();
        let bound = match (hidden.get(&entry.id), pinned.get(&entry.id)) {
            _ if is_shipped => binder.bind(entry),
            (Some(absent), _) => hides(absent),
            _ if entry.is_code() => binder.bind(entry),
            (None, Some(pins)) => in_the_place_of_a_pin(entry, pins, binder)?,
            (None, None) => return None,
        };
        (!is_sound(entry, &bound.binding)).then_some((entry, bound))
    };
    binder
        .proofs
        .observation
        .entries
        .iter()
        .filter_map(changed)
        .collect()
}

fn hides<'a>(absent: &Absent<'a>) -> Bound<'a> {
    let detail = format!(
        "{} ships {} below it, and it is a link that leads to no folder within the root",
        absent.package.identity,
        text::lossless(&absent.member.path)
    );
    Bound {
        binding: Binding::Changed(Reason::LinkChanged, detail),
        claimant: Some(absent.package),
    }
}

/// The pins whose literal paths are those of entries.
fn pins_by_entry<'a>(binder: &Binder<'a>) -> HashMap<usize, Vec<&'a Pin>> {
    let mut by_entry: HashMap<usize, Vec<&Pin>> = HashMap::new();
    for pin in &binder.proofs.trust.policy.pins {
        let spellings = pin
            .path
            .iter()
            .flat_map(|pattern| layout::spellings(&pattern.literal()));
        for entry in spellings.filter_map(|path| binder.tree.get(&path)) {
            by_entry.entry(entry.id).or_default().push(pin);
        }
    }
    by_entry
}

/// `None` if the entry is a link to the pinned bytes. A link to other code blocks, as that code
/// would in its place.
fn in_the_place_of_a_pin<'a>(
    entry: &File,
    pins: &[&Pin],
    binder: &Binder<'a>,
) -> Option<Bound<'a>> {
    let destination = entry
        .target
        .as_ref()
        .and_then(|target| binder.tree.destination(&entry.path.0, &target.0));
    if destination.is_some_and(|file| pins.iter().any(|pin| Some(pin.sha256) == file.sha256)) {
        return None;
    }
    let detail = format!(
        "the policy pins this path to the SHA-256 {}, and this is {}",
        pins.first()?.sha256,
        what_it_is(entry)
    );
    let binding = match destination {
        Some(file) if file.is_code() => Binding::Changed(Reason::PinDiffers, detail),
        _ => Binding::Open(Reason::PinDiffers, Some(detail)),
    };
    Some(Bound {
        binding,
        claimant: None,
    })
}

fn links_to_folder(member: &Member, entry: &File, binder: &Binder<'_>) -> bool {
    let Shape::Symlink(target) = &member.shape else {
        return false;
    };
    binder
        .tree
        .destination(&entry.path.0, target)
        .is_some_and(|found| found.kind == Kind::Folder)
}

/// Whether each package that ships the entry has such a member for it, whoever may vouch for the
/// path.
fn every_claim_has(entry: &File, binder: &Binder<'_>, is_such: impl Fn(&Member) -> bool) -> bool {
    let observation = binder.proofs.observation;
    binder.placement.claims(entry).iter().all(|claim| {
        let shipped = observation.shipped_path(entry, claim);
        let archives = binder
            .proofs
            .of(&observation.packages[claim.package])
            .iter();
        archives
            .flat_map(|proof| proof.at(&shipped))
            .any(|member| member.shape != Shape::Folder && is_such(member))
    })
}

/// The paths of the folders that hold, at any depth, something that no signed archive ships there.
/// Anybody can add a diversion, so what one has moved there is foreign too.
fn folders_with_foreign_content<'a>(binder: &Binder<'a>) -> HashSet<&'a [u8]> {
    let observation = binder.proofs.observation;
    let is_foreign = |file: &&File| {
        file.kind != Kind::Folder
            && binder
                .placement
                .claims(file)
                .iter()
                .all(|claim| claim.by_diversion)
    };
    let mut folders = HashSet::new();
    for foreign in observation
        .files
        .iter()
        .chain(&observation.entries)
        .filter(is_foreign)
    {
        let path = &foreign.path.0[..];
        for slash in memchr::memrchr_iter(b'/', path) {
            // The folders above one that is already there are there too.
            if !folders.insert(&path[..slash]) {
                break;
            }
        }
    }
    folders
}
