//! What was signed, and by which keys.

use std::collections::BTreeSet;
use std::io;

use super::page::{DIM, PLAIN, Page};
use crate::report::facts::{locks, provenance, signature, trust};
use crate::verify::verdict::Signer;

/// Of more attestations than this, only `--verbose` gives the facts.
const MOST_IN_DETAIL: usize = 5;

impl Page<'_> {
    /// A publisher signs several texts with the same few keys. Unless every signature is wanted,
    /// the approved keys are therefore named once, at the end.
    pub(super) fn chains(&mut self) -> io::Result<()> {
        let mut chains = signature::alike(self.verdict);
        chains.retain(|alike| locks::has_signed_text(alike.first));
        if !chains.is_empty() {
            self.heading("Signed metadata")?;
        }
        let mut approved: Vec<&Signer> = Vec::new();
        for alike in &chains {
            self.item("  ", PLAIN, &signature::of_chains(alike))?;
            for signer in &alike.first.signers {
                if signer.counted && !self.is_full() {
                    approved.push(signer);
                } else {
                    self.item("    ", DIM, &signature::describe(signer))?;
                }
            }
        }
        let keys: BTreeSet<String> = approved.into_iter().map(signature::key).collect();
        if !keys.is_empty() {
            self.line(&[(PLAIN, "  Approved keys with good signatures:")])?;
        }
        keys.iter()
            .try_for_each(|key| self.item("    ", DIM, key))?;
        self.provenance()?;
        self.approvals()
    }

    fn provenance(&mut self) -> io::Result<()> {
        let attestations = provenance::describe(self.verdict);
        if !attestations.is_empty() {
            self.heading("Provenance")?;
        }
        let is_detailed = self.is_full() || attestations.len() <= MOST_IN_DETAIL;
        for (title, facts) in &attestations {
            self.item("  ", PLAIN, title)?;
            let mut facts = facts.iter().filter(|_| is_detailed);
            facts.try_for_each(|fact| self.item("    ", DIM, fact))?;
        }
        Ok(())
    }

    /// Who approved each publisher and why, where the policy says so.
    fn approvals(&mut self) -> io::Result<()> {
        let publishers = self
            .verdict
            .chains
            .iter()
            .flat_map(|chain| &chain.publishers);
        let attestations = self.verdict.attestations.iter();
        let approvals: BTreeSet<(&str, String)> = publishers
            .chain(attestations.flat_map(|attestation| &attestation.builders))
            .map(|publisher| (publisher.name.as_str(), trust::approval(publisher)))
            .filter(|(_, approval)| !approval.is_empty())
            .collect();
        approvals.iter().try_for_each(|(name, approval)| {
            self.item("  ", DIM, &format!("{name} was approved{approval}."))
        })
    }
}
