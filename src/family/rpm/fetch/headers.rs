//! Choosing and keeping each package's signed header.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::{Form, Holdings, Kept};
use crate::encoding::digest::Digest;
use crate::family::rpm::Rpm;
use crate::family::rpm::prove::{FAMILY, SignedText};
use crate::messages::error::Result;
use crate::resources::{disk, limits};
use crate::retain::Goal;
use crate::verify::bundle::{Gap, Link};
use crate::verify::family::Prove;
use crate::verify::observation::{Package, PackageId};
use crate::verify::reason::Reason;
use crate::verify::trust::Trust;

pub(super) fn in_file(path: &Path) -> Option<SignedText> {
    SignedText::of_package_file(disk::open_regular(path).ok()?).ok()
}

/// One header for each package, or else a gap.
pub(super) fn keep_for(
    goal: &Goal<'_>,
    holdings: &Holdings<'_>,
    trust: &Trust<'_>,
) -> Result<(Vec<Kept>, Vec<Gap>)> {
    let names_policy_key = |header: &SignedText| {
        let signers = header
            .packets()
            .unwrap_or_default()
            .named_keys(trust.keys());
        signers.iter().any(|key| trust.policy.names_key(key))
    };
    let captured = |package: &Package| SignedText::of_captured(package.evidence.as_ref()?);
    let packages = goal.own_packages();
    let in_database: Vec<Option<SignedText>> = packages
        .par_iter()
        .map(|package| captured(package))
        .collect();

    // The database's own header is never passed over if it claims an approved signer, so that an
    // edit of it always shows. Others are looked for only where it does not.
    let uncertain = goal.names_of_uncertain_version();
    let open = packages
        .iter()
        .zip(&in_database)
        .filter(|(_, header)| !header.as_ref().is_some_and(names_policy_key));
    let mut names: HashSet<&str> = open
        .map(|(package, _)| package.identity.name.as_str())
        .collect();
    names.extend(&uncertain);
    let others = others_named(&names, holdings, trust);

    let (mut chosen, mut gaps) = (Vec::new(), Vec::new());
    for (package, own) in packages.iter().zip(&in_database) {
        let same_name = others.get(&package.identity.name).into_iter().flatten();
        let same_build = same_name.filter(|header| is_of(header, package));
        let rank = |header: &&SignedText| (!names_policy_key(header), header.signatures.is_empty());
        match own.iter().chain(same_build).min_by_key(rank) {
            None => gaps.push(gap(
                package,
                Reason::VersionNotAvailable,
                "no .rpm file of this version was at hand",
            )),
            Some(header) if header.signatures.is_empty() => {
                gaps.push(gap(
                    package,
                    Reason::NotSigned,
                    "the package's header had no signature",
                ));
            }
            Some(header) if limits::METADATA.check(header.text.len()).is_err() => {
                gaps.push(gap(
                    package,
                    Reason::ChainBroken,
                    &format!("its header was {}", limits::METADATA),
                ));
            }
            Some(header) => chosen.push((package.identity.clone(), header)),
        }
    }
    let other_versions = uncertain
        .iter()
        .filter_map(|name| others.get(*name))
        .flatten();
    chosen.extend(other_versions.filter_map(with_identity));
    Ok((keep(chosen, holdings, trust)?, gaps))
}

/// The header of every signed package file.
pub(super) fn keep_all(holdings: &Holdings<'_>, trust: &Trust<'_>) -> Result<Vec<Kept>> {
    let headers: Vec<SignedText> = holdings
        .loose(Form::Package)
        .into_par_iter()
        .filter_map(in_file)
        .collect();
    keep(
        headers.iter().filter_map(with_identity).collect(),
        holdings,
        trust,
    )
}

fn with_identity(header: &SignedText) -> Option<(PackageId, &SignedText)> {
    (!header.signatures.is_empty()).then_some((header.build()?.identity, header))
}

/// Several roots can have the same package, which is then kept once.
fn keep(
    headers: Vec<(PackageId, &SignedText)>,
    holdings: &Holdings<'_>,
    trust: &Trust<'_>,
) -> Result<Vec<Kept>> {
    let keyed = headers.into_par_iter().map(|(identity, header)| {
        (
            (
                identity,
                Digest::of(&header.text),
                Digest::of(&header.signatures),
            ),
            header,
        )
    });
    let distinct: BTreeMap<_, &SignedText> = keyed.collect();
    let keep = |((identity, ..), header): ((PackageId, _, _), &SignedText)| {
        header.keep(holdings, trust, |link| Link {
            package: Some(identity),
            ..link
        })
    };
    distinct.into_par_iter().map(keep).collect()
}

/// The headers in package files, in bundles and in the store, by their package's name.
fn others_named(
    names: &HashSet<&str>,
    holdings: &Holdings<'_>,
    trust: &Trust<'_>,
) -> HashMap<String, Vec<SignedText>> {
    let mut by_name: HashMap<String, Vec<SignedText>> = HashMap::new();
    if names.is_empty() {
        return by_name;
    }
    let chains = holdings
        .given_chains
        .par_iter()
        .chain(&holdings.stored_chains);
    let earlier = chains
        .filter(|chain| {
            chain
                .archives()
                .any(|(package, _)| names.contains(package.name.as_str()))
        })
        .filter_map(|chain| SignedText::of_chain(chain, holdings))
        // An edited header that an earlier run kept says nothing of this subject.
        .filter(|header| header.has_good_signature(trust));
    let in_files = holdings
        .loose(Form::Package)
        .into_par_iter()
        .filter_map(in_file);
    let wanted = |header: SignedText| {
        let name = header.build()?.identity.name;
        names.contains(name.as_str()).then_some((name, header))
    };
    for (name, header) in in_files
        .chain(earlier)
        .filter_map(wanted)
        .collect::<Vec<_>>()
    {
        by_name.entry(name).or_default().push(header);
    }
    by_name
}

fn is_of(header: &SignedText, package: &Package) -> bool {
    header.build().is_some_and(|build| {
        build.identity == package.identity && Rpm.is_same_build(build.variant.as_ref(), package)
    })
}

fn gap(package: &Package, reason: Reason, detail: &str) -> Gap {
    Gap::new(FAMILY, &package.identity, reason, detail)
}
