//! A signed statement of a ledger's size and Merkle root, which shows a cut tail or a rewritten chain.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{Audit, RECORDS};
use crate::attest::{Statement, resource};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::messages::text::counted;

const PREDICATE: &str = "urn:distproof:checkpoint:v1";

#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub(crate) size: u64,
    /// RFC 9162, 2.1.1, over the lines without their ends.
    pub(crate) root: Digest,
    /// By the signer's clock.
    pub(crate) made_at: jiff::Timestamp,
}

pub(super) fn leaf(line: &[u8]) -> Digest {
    Digest::finish(Sha256::new().chain_update([0]).chain_update(line))
}

fn root(leaves: &[Digest]) -> Digest {
    match leaves {
        [] => Digest::of(b""),
        [leaf] => *leaf,
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            Digest::finish(
                Sha256::new()
                    .chain_update([1])
                    .chain_update(root(left).bytes())
                    .chain_update(root(right).bytes()),
            )
        }
    }
}

impl Checkpoint {
    /// The audit must have kept its leaves.
    pub(crate) fn of(audit: &Audit) -> Self {
        Self {
            size: audit.records,
            root: root(&audit.leaves),
            made_at: jiff::Timestamp::now(),
        }
    }

    pub(crate) fn statement(&self) -> Statement {
        Statement::new(
            vec![resource(&format!("{RECORDS}#merkle-root"), self.root)],
            PREDICATE,
            serde_json::json!(self),
        )
    }

    pub(crate) fn in_statement(statement: &Statement) -> Result<Self> {
        let found = Self::deserialize(&statement.predicate)
            .ok()
            .filter(|_| statement.predicate_type == PREDICATE);
        found.ok_or_else(|| {
            Error::new(
                "the signed statement is no checkpoint",
                "Name a file that `distproof ledger checkpoint` wrote.",
            )
        })
    }

    /// How a ledger with these leaves fails to extend it.
    pub(super) fn fault(&self, leaves: &[Digest]) -> Option<String> {
        let size = counted(self.size, "record");
        match usize::try_from(self.size).ok().and_then(|size| leaves.get(..size)) {
            None => Some(format!("The ledger was cut: the checkpoint covers {size}, and it has {}.", leaves.len())),
            Some(covered) => (root(covered) != self.root)
                .then(|| format!("The ledger was rewritten, or is another one: its first {size} do not have the checkpoint's root.")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The leaves and roots of Certificate Transparency's reference tests.
    #[test]
    fn the_tree_is_that_of_rfc_9162() {
        let lines = [
            "",
            "00",
            "10",
            "2021",
            "3031",
            "40414243",
            "5051525354555657",
            "606162636465666768696a6b6c6d6e6f",
        ];
        let leaves = lines.map(|line| leaf(&hex::decode(line).unwrap()));
        for (size, expected) in [
            (
                1,
                "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
            ),
            (
                3,
                "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
            ),
            (
                5,
                "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
            ),
            (
                8,
                "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
            ),
        ] {
            assert_eq!(root(&leaves[..size]).to_string(), expected);
        }
    }
}
