//! The three decisions about one signed text, side by side, with what an auditor should know of
//! them.

use super::approval::Approval;
use super::{Claims, Frozen, Objection, Packets, Purpose, Signature, Topic, Trust};
use crate::verify::code::Code;

/// Only [`Trust::assess`] makes one.
#[derive(Debug, Clone)]
pub(crate) struct Assessment {
    pub(crate) signatures: Vec<Signature>,
    /// For each signature, whether it counts for a publisher.
    pub(crate) counted: Vec<bool>,
    pub(crate) approval: Approval,
    /// Positions in the policy of the vouching publishers whose signatures also count today.
    pub(super) current: Vec<usize>,
    /// Set if it is the last metadata of a frozen suite.
    pub(crate) frozen: Option<Frozen>,
    /// The name under which a policy would list its suite as frozen.
    pub(crate) own_suite: Option<String>,
    /// The suites whose updates it carries.
    pub(crate) updated_suites: Vec<String>,
    /// Why the purpose `current` does not, or would not, accept the text.
    pub(crate) not_current: Vec<Objection>,
    /// What an auditor should know of the signatures by approved keys.
    pub(crate) notes: Vec<Objection>,
}

impl Trust<'_> {
    pub(crate) fn assess(
        &self,
        document: &[u8],
        packets: &Packets,
        claims: &Claims<'_>,
    ) -> Assessment {
        // 1. Are the signatures good?
        let signatures = packets.check(document, &self.keys);

        // 2. Are their keys approved?
        let approval = self.approve(&signatures, claims);

        // 3. Do the signatures and the dates still hold today?
        let (current, refusals_today) = self.vouching(&signatures, claims, Purpose::Current);
        let mut not_current = refusals_today;
        not_current.extend(match claims.topic {
            Topic::Build => vec![Objection::not_listed()],
            Topic::Release => Vec::new(),
            _ => (claims.dates).objections(self.policy.max_age_seconds, self.at),
        });
        not_current.extend(
            claims
                .outdated_form
                .map(|form| Objection::new(Code::SignatureFormOutdated, form)),
        );

        let (counted, notes) = self.remarks(&signatures, &approval, claims);
        Assessment {
            frozen: Frozen::find(self.policy, &current, claims),
            own_suite: claims.own_suites.first().map(|suite| (*suite).to_owned()),
            updated_suites: claims.updated_suites.clone(),
            signatures,
            counted,
            approval,
            current,
            not_current,
            notes,
        }
    }
}
