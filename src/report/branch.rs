//! A chain is a tree of steps. Reports show it one branch at a time, from the signature down.

use std::collections::{HashMap, HashSet};

use crate::verify::verdict::{Chain, Step};

/// One way through a chain.
pub(super) struct Branch<'a> {
    pub(super) chain: &'a Chain,
    /// The steps on the way, with the signed one first. Each level has one step, except that the
    /// last can have several: the archives that one index lists, for example.
    pub(super) levels: Vec<Vec<&'a Step>>,
}

impl<'a> Branch<'a> {
    /// The way to the step at a position in the chain.
    pub(super) fn leading_to(chain: &'a Chain, position: usize) -> Self {
        // A parent is always an earlier step. Insisting on that makes sure that the walk ends.
        let parent = |position: &usize| {
            let parent = chain.steps.get(*position)?.parent?;
            (parent < *position).then_some(parent)
        };
        let upwards = std::iter::successors(Some(position), parent);
        let mut levels: Vec<_> = upwards
            .filter_map(|position| Some(vec![chain.steps.get(position)?]))
            .collect();
        levels.reverse();
        Self { chain, levels }
    }

    /// Branches that together hold every step. Packages with the same parent share a branch.
    pub(super) fn all(chain: &'a Chain) -> Vec<Self> {
        let parents: HashSet<usize> = chain.steps.iter().filter_map(|step| step.parent).collect();
        let mut branches: Vec<Self> = Vec::new();
        let mut branch_below: HashMap<Option<usize>, usize> = HashMap::new();
        for (position, step) in chain.steps.iter().enumerate() {
            if step.package.is_none() {
                if !parents.contains(&position) {
                    branches.push(Self::leading_to(chain, position));
                }
                continue;
            }
            let shared = *branch_below.entry(step.parent).or_insert(branches.len());
            match branches
                .get_mut(shared)
                .and_then(|branch| branch.levels.last_mut())
            {
                Some(siblings) => siblings.push(step),
                None => branches.push(Self::leading_to(chain, position)),
            }
        }
        branches
    }

    /// The steps at the lower end.
    pub(super) fn ends(&self) -> &[&'a Step] {
        self.levels.last().map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample::{self, step};
    use crate::verify::verdict::StepKind::{Archive, Index, Metadata};

    /// Each branch as "a > b > c+d".
    fn branches(steps: Vec<Step>) -> Vec<String> {
        let verdict = sample::verdict_with(steps);
        let level = |steps: &Vec<&Step>| {
            Vec::from_iter(steps.iter().map(|step| step.title.as_str())).join("+")
        };
        let branches = Branch::all(&verdict.chains[0]).into_iter();
        branches
            .map(|branch| Vec::from_iter(branch.levels.iter().map(level)).join(" > "))
            .collect()
    }

    #[test]
    fn every_step_is_on_a_branch() {
        assert_eq!(branches(vec![step(Archive, "a", None)]), ["a"]);
        assert_eq!(branches(vec![step(Metadata, "signed", None)]), ["signed"]);
        let steps = vec![
            step(Metadata, "signed", None),
            step(Index, "main", Some(0)),
            step(Archive, "a", Some(1)),
            step(Index, "empty", Some(0)),
            step(Archive, "b", Some(1)),
            step(Archive, "c", Some(0)),
        ];
        assert_eq!(
            branches(steps),
            ["signed > main > a+b", "signed > empty", "signed > c"]
        );
    }

    #[test]
    fn a_parent_that_is_not_an_earlier_step_is_ignored() {
        let steps = vec![step(Index, "loop", Some(1)), step(Archive, "a", Some(0))];
        assert_eq!(branches(steps), ["loop > a"]);
        assert_eq!(branches(vec![step(Archive, "a", Some(7))]), ["a"]);
    }
}
