//! A statement of a ledger's size and Merkle root. Once signed and kept elsewhere, it shows a tail
//! that was cut or a chain that was rewritten.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::audit::Audit;
use super::verify::Leaves;
use super::{Ledger, RECORDS};
use crate::attest::{Statement, resource};
use crate::encoding::digest::Digest;
use crate::encoding::hasher::Sha256;
use crate::messages::error::{Error, Result};
use crate::messages::text::counted;

const PREDICATE_TYPE: &str = "urn:distproof:checkpoint:v1";
/// RFC 9162, 2.1.1: these bytes keep a leaf from being taken for a node.
const LEAF_PREFIX: [u8; 1] = [0];
const NODE_PREFIX: [u8; 1] = [1];

#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// The number of records that it covers.
    pub(crate) size: u64,
    /// The root of the Merkle tree whose leaves are their lines, without line ends.
    pub(crate) root: Digest,
    /// By the signer's clock.
    pub(super) made_at: Timestamp,
}

pub(crate) enum Checkpointing {
    Made(Checkpoint),
    /// The ledger has faults, and a signature would vouch for them.
    Refused(Box<Audit>),
}

pub(super) fn merkle_leaf(line: &[u8]) -> Digest {
    Sha256::new().and(LEAF_PREFIX).and(line).finish()
}

/// RFC 9162, 2.1.1.
fn merkle_root(leaves: &[Digest]) -> Digest {
    match leaves {
        [] => Digest::of(b""),
        [leaf] => *leaf,
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            let node = Sha256::new()
                .and(NODE_PREFIX)
                .and(merkle_root(left).bytes())
                .and(merkle_root(right).bytes());
            node.finish()
        }
    }
}

impl Ledger {
    /// Verifies the ledger, and makes a checkpoint of it if it is intact.
    pub(crate) fn checkpoint(&self) -> Result<Checkpointing> {
        let audit = self.check_records_and_attachments(Leaves::Compute)?;
        if !audit.is_intact() {
            return Ok(Checkpointing::Refused(Box::new(audit)));
        }
        Ok(Checkpointing::Made(Checkpoint {
            size: audit.records,
            root: merkle_root(&audit.leaves),
            made_at: Timestamp::now(),
        }))
    }
}

impl Checkpoint {
    pub(crate) fn statement(&self) -> Statement {
        let subject = resource(&format!("{RECORDS}#merkle-root"), self.root);
        Statement::new(vec![subject], PREDICATE_TYPE, serde_json::json!(self))
    }

    pub(crate) fn in_statement(statement: &Statement) -> Result<Self> {
        match Self::deserialize(&statement.predicate) {
            Ok(checkpoint) if statement.predicate_type == PREDICATE_TYPE => Ok(checkpoint),
            _ => Err(Error::new(
                "the signed statement is no checkpoint",
                "Name a file that `distproof ledger checkpoint` wrote.",
            )),
        }
    }

    /// Why a ledger with these leaves does not extend the checkpoint, if it does not.
    pub(super) fn fault(&self, leaves: &[Digest]) -> Option<String> {
        let records = counted(self.size, "record");
        match usize::try_from(self.size)
            .ok()
            .and_then(|size| leaves.get(..size))
        {
            Some(covered) if merkle_root(covered) == self.root => None,
            Some(_) => Some(format!(
                "The ledger was rewritten, or is another one: its first {records} do not have the \
                 checkpoint's root."
            )),
            None => Some(format!(
                "The ledger was cut: the checkpoint covers {records}, and the ledger has {}.",
                leaves.len()
            )),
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
        let leaves = lines.map(|line| merkle_leaf(&hex::decode(line).unwrap()));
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
            assert_eq!(merkle_root(&leaves[..size]).to_string(), expected);
        }
    }
}
