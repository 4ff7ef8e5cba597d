//! The picture of each chain, from keys to files.

use std::collections::{HashMap, HashSet};

use maud::{Markup, html};

use crate::messages::text::{counted, printable};
use crate::report::branch::Branch;
use crate::report::facts::locks;
use crate::report::facts::signature::{self, Alike};
use crate::report::facts::tally::{Standing, Tally};
use crate::report::links::{self, Link, Role, State};
use crate::verify::verdict::{File, StepKind, Verdict};

/// One branch of a chain, drawn as a row of boxes.
struct Row<'a> {
    links: Vec<Link>,
    /// The files of the packages in which the branch ends.
    files: Vec<&'a File>,
    /// That of a file which the whole row proves.
    standing: Standing,
}

pub(super) fn picture(verdict: &Verdict) -> Markup {
    let mut rows = rows(verdict);
    rows.sort_by_key(|row| {
        let worst_link = row.links.iter().map(|link| link.state.worst_first()).min();
        (worst_link, row.files.is_empty())
    });
    let drawn: HashSet<usize> = rows
        .iter()
        .flat_map(|row| &row.files)
        .map(|file| file.id)
        .collect();
    let others = Vec::from_iter(
        verdict
            .files
            .iter()
            .filter(|file| !drawn.contains(&file.id)),
    );
    let locks = locks::describe(verdict);
    html! {
        @for row in &rows {
            ol.chain { @for link in &row.links { (link_box(link, row.standing)) } }
            @if let Some(remark) = remark(row) { p.remark { (remark) } }
        }
        @for lock in &locks { p { "The lock " (printable(lock)) "." } }
        @if !others.is_empty() {
            p {
                "No chain leads to " (counted(others.len(), "file")) ": " (Tally::of(others)) ". "
                "The table of files says why."
            }
        }
    }
}

fn rows(verdict: &Verdict) -> Vec<Row<'_>> {
    let mut by_package: HashMap<[&str; 3], Vec<&File>> = HashMap::new();
    for file in &verdict.files {
        if let Some(package) = &file.package {
            by_package.entry(package.identity()).or_default().push(file);
        }
    }
    let mut rows = Vec::new();
    for Alike {
        first: chain,
        positions,
    } in signature::alike(verdict)
    {
        let mut branches = Branch::all(chain);
        // Chains that stand together have one step each, and share a row.
        let others = positions
            .iter()
            .skip(1)
            .flat_map(|other| &verdict.chains[*other].steps);
        if let Some(level) = branches
            .first_mut()
            .and_then(|branch| branch.levels.first_mut())
        {
            level.extend(others);
        }
        for branch in branches {
            let packages = branch
                .ends()
                .iter()
                .filter_map(|step| step.package.as_ref());
            let files: Vec<&File> = packages
                .filter_map(|package| by_package.get(&package.identity()))
                .flatten()
                .filter(|file| {
                    file.chain
                        .is_none_or(|own| positions.binary_search(&own).is_ok())
                })
                .copied()
                .collect();
            let mut links = links::of_evidence(verdict, &branch, &files);
            if !files.is_empty() {
                links.push(links::of_files(verdict, &branch, &files));
            }
            rows.push(Row {
                links,
                files,
                standing: links::standing_if_proved(chain),
            });
        }
    }
    rows
}

/// What the row's boxes leave out.
fn remark(row: &Row<'_>) -> Option<String> {
    if row.files.is_empty() {
        return Some("No observed file hangs from this evidence.".to_owned());
    }
    let files = row.files.iter().copied();
    let unproved = Tally::of(files.filter(|file| !links::decides_the_last_link(file)));
    (!unproved.is_empty())
        .then(|| format!("Files of these packages that this chain does not prove: {unproved}."))
}

/// The state is also given as a word and a sign, for print and for those who cannot tell colours.
fn link_box(link: &Link, proves: Standing) -> Markup {
    let heading = match link.role {
        Role::Key => "Signing keys",
        Role::Step(StepKind::Metadata) => "Signed metadata",
        Role::Step(StepKind::Index) => "Package index",
        Role::Step(StepKind::Archive) => "Archives",
        Role::Step(StepKind::Lock) => "Lock",
        Role::Builder => "Builder",
        Role::Step(StepKind::Attestation) => "Attestation",
        Role::File => "Files",
    };
    let (class, sign) = match link.state {
        State::Holds => (super::files::colour(proves), "✓"),
        State::Open => ("incomplete", "?"),
        State::Broken => ("fail", "✗"),
        State::NotReached => ("unreached", "–"),
    };
    html! {
        li class=(class) {
            h3 { (heading) }
            p.state { (sign) " " (link.state.words()) }
            @for fact in &link.facts { p { (printable(fact)) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample::{self, step};
    use crate::verify::verdict::StepKind::{Archive, Index, Metadata};

    #[test]
    fn a_row_has_a_box_for_the_keys_for_each_step_and_for_the_files() {
        let one = vec![step(Archive, "demo", None)];
        let two = vec![
            step(Metadata, "signed", None),
            step(Archive, "demo", Some(0)),
        ];
        let four = vec![
            step(Metadata, "signed", None),
            step(Index, "outer", Some(0)),
            step(Index, "inner", Some(1)),
            step(Archive, "demo", Some(2)),
        ];
        for steps in [one, two, four] {
            let page = picture(&sample::verdict_with(steps.clone())).0;
            assert_eq!(page.matches("<ol").count(), 1);
            assert_eq!(page.matches("<li class=\"pass\"").count(), steps.len() + 2);
            assert!(steps.iter().all(|step| page.contains(&step.title)));
            assert!(page.contains("1 file verified") && !page.contains("No chain"));
        }
    }
}
