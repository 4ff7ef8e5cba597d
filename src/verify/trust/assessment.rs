//! The three decisions about one signed text, side by side, with what an auditor should know of
//! them.

use super::approval::{Approval, lapse};
use super::{Claims, Frozen, KeyState, Objection, Packets, Purpose, Signature, Trust};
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
        not_current.extend(
            claims
                .dates
                .objections(self.policy.max_age_seconds, self.at),
        );
        not_current.extend(
            claims
                .outdated_form
                .map(|form| Objection::new(Code::SignatureFormOutdated, form)),
        );

        let (mut counted, mut notes) = (Vec::new(), Vec::new());
        for signature in &signatures {
            let publishers = approval
                .publishers()
                .iter()
                .map(|position| &self.policy.publishers[*position]);
            let counts = |purpose: Purpose| {
                publishers
                    .clone()
                    .filter_map(move |publisher| self.count(signature, publisher, purpose))
            };
            counted.push(counts(self.purpose).any(|count| count.is_ok()));
            match counts(Purpose::Historical).min_by_key(Result::is_err) {
                Some(Ok(_)) => notes.extend(self.notes(signature)),
                Some(Err(objection)) => notes.push(objection),
                None => {}
            }
        }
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

    /// Whether the policy's own keyrings hold the signing key.
    pub(crate) fn has_in_keyring(&self, key: &KeyState) -> bool {
        self.policy_copy(key).is_some()
    }

    /// What keeps a good signature from counting today, though it proves origin.
    pub(super) fn not_current(&self, signature: &Signature, key: &KeyState) -> Vec<Objection> {
        let from_keyring = self.policy_copy(key);
        // The evidence's copy of a key may end its life early, but never extend it.
        let lapse = lapse(key, self.at).or_else(|| lapse(from_keyring.as_ref()?, self.at));
        let expired = signature.expires.filter(|end| *end <= self.at).map(|end| {
            Objection::new(
                Code::SignatureExpired,
                format!("the signature by {} expired on {end}", key.primary),
            )
        });
        let from_bundle = from_keyring.is_none().then(|| {
            let message = format!(
                "the key {} comes from the bundle, whose author could have stripped a \
                 revocation; a keyring in the policy closes that gap",
                key.name()
            );
            Objection::new(Code::KeyFromBundle, message)
        });
        [lapse, expired, from_bundle]
            .into_iter()
            .flatten()
            .collect()
    }

    fn policy_copy(&self, key: &KeyState) -> Option<KeyState> {
        self.policy
            .keys
            .states(&key.primary)
            .into_iter()
            .find(|copy| copy.subkey == key.subkey && copy.can_sign)
    }
}
