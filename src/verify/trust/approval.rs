//! The second decision: did enough approved keys sign, and may their publisher speak for this?

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::provenance::Attestations;
use super::{
    Check, Claims, KeyState, Keyring, Objection, Policy, Publisher, Purpose, Signature, Topic,
};
use crate::verify::code::Code;

/// A policy applied for one purpose at one time.
#[derive(Clone)]
pub(crate) struct Trust<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) purpose: Purpose,
    pub(crate) at: Timestamp,
    /// The policy's keys, merged with those that came with the evidence.
    pub(super) keys: Keyring,
    pub(super) attestations: Arc<Attestations>,
}

/// Who vouches for a signed text.
#[derive(Debug, Clone)]
pub(crate) struct Approval {
    /// Positions in the policy of the publishers that vouch for the text's origin. That is so under
    /// either purpose: a key that has since expired still contradicts a changed file.
    publishers: Vec<usize>,
    /// Set when an approved key's signature is bad.
    pub(crate) forgery: Option<Objection>,
    /// Why nobody vouches.
    pub(crate) refusals: Vec<Objection>,
}

impl Approval {
    pub(crate) fn publishers(&self) -> &[usize] {
        &self.publishers
    }
}

impl<'a> Trust<'a> {
    pub(crate) fn new(policy: &'a Policy, purpose: Purpose, at: Timestamp) -> Self {
        Self {
            policy,
            purpose,
            at,
            keys: policy.keys.clone(),
            attestations: Arc::default(),
        }
    }

    /// Adds key material that came with the evidence.
    pub(crate) fn supply(&mut self, keys: &Keyring) {
        self.keys.merge(keys);
    }

    pub(crate) fn keys(&self) -> &Keyring {
        &self.keys
    }

    /// The publishers that vouch for a text with these signatures; or, when there are none, why.
    /// If an approved key's signature is bad, nobody vouches.
    pub(super) fn approve(&self, signatures: &[Signature], claims: &Claims<'_>) -> Approval {
        let forgery = signatures
            .iter()
            .find_map(|signature| self.forgery(signature));
        let (publishers, refusals) = self.vouching(signatures, claims, Purpose::Historical);
        let publishers = if forgery.is_some() {
            Vec::new()
        } else {
            publishers
        };
        Approval {
            publishers,
            forgery,
            refusals,
        }
    }

    fn forgery(&self, signature: &Signature) -> Option<Objection> {
        let Check::Bad(key) = &signature.check else {
            return None;
        };
        let publisher = self
            .policy
            .publishers
            .iter()
            .find(|publisher| publisher.fingerprints.contains(&key.primary))?;
        let message = format!(
            "the signature by the key {} of {} does not match the text",
            key.primary, publisher.name
        );
        Some(Objection::new(Code::BadSignature, message))
    }

    /// The publishers that vouch; or, when there are none, why.
    pub(super) fn vouching(
        &self,
        signatures: &[Signature],
        claims: &Claims<'_>,
        purpose: Purpose,
    ) -> (Vec<usize>, Vec<Objection>) {
        let (mut publishers, mut refusals) = (Vec::new(), Vec::new());
        for (position, publisher) in self.policy.publishers.iter().enumerate() {
            let mut keys = BTreeSet::new();
            for signature in signatures {
                match self.count(signature, publisher, purpose) {
                    Some(Ok(key)) => drop(keys.insert(&key.primary)),
                    Some(Err(objection)) => refusals.push(objection),
                    None => {}
                }
            }
            if keys.is_empty() {
                continue;
            }
            match publisher.refusal(keys.len(), claims) {
                Some(objection) => refusals.push(objection),
                None => publishers.push(position),
            }
        }
        if !publishers.is_empty() {
            refusals.clear();
        } else if refusals.is_empty() {
            refusals.push(self.strangers(signatures));
        }
        refusals.dedup();
        (publishers, refusals)
    }

    /// Whether a signature counts for a publisher; `None` if it is not by one of its keys.
    pub(super) fn count<'s>(
        &self,
        signature: &'s Signature,
        publisher: &Publisher,
        purpose: Purpose,
    ) -> Option<Result<&'s KeyState, Objection>> {
        let key = signature
            .key()
            .filter(|key| publisher.fingerprints.contains(&key.primary))?;
        let name = &key.primary;
        let refuse = |code, message: String| Some(Err(Objection::new(code, message)));
        match &signature.check {
            Check::Good(_) => {}
            Check::Unusable(_, why) => {
                return refuse(
                    Code::SignatureUnusable,
                    format!("the signature by {name} cannot be used: {why}"),
                );
            }
            Check::Bad(_) | Check::UnknownKey => {
                return refuse(
                    Code::BadSignature,
                    format!("the signature by {name} is bad"),
                );
            }
        }
        if let Some(revoked) = key
            .subkey
            .iter()
            .chain([name])
            .find(|key| self.policy.revoked.contains(key))
        {
            return refuse(
                Code::KeyRevoked,
                format!("the policy lists the key {revoked} as revoked"),
            );
        }
        if key.compromised {
            return refuse(
                Code::KeyRevoked,
                format!("the key {} is revoked as compromised", key.name()),
            );
        }
        if let Some(lapse) = lapse(key, signature.created.unwrap_or(Timestamp::MAX)) {
            return refuse(lapse.code, format!("{}, before it signed", lapse.message));
        }
        if signature.weak && !(publisher.allow_weak && purpose == Purpose::Historical) {
            let message = format!(
                "the signature by {name} is weak ({}); allow_weak accepts that for historical \
                 purposes only",
                signature.algorithm
            );
            return refuse(Code::WeakSignature, message);
        }
        match self.not_current(signature, key).into_iter().next() {
            Some(objection) if purpose == Purpose::Current => Some(Err(objection)),
            _ => Some(Ok(key)),
        }
    }
}

impl Publisher {
    /// Why it does not vouch for a text that so many of its keys have signed.
    fn refusal(&self, keys: usize, claims: &Claims<'_>) -> Option<Objection> {
        let (name, least) = (&self.name, self.min_signatures);
        let (code, message) = if keys < least {
            let message =
                format!("{name} needs signatures by {least} distinct approved keys and has {keys}");
            (Code::TooFewSignatures, message)
        } else if !self.covers_family(claims.family) {
            let message = format!(
                "the policy does not approve {name} for {} packages",
                claims.family
            );
            (Code::OutOfScope, message)
        } else if !matches!(claims.topic, Topic::Listing | Topic::Release)
            && !self.covers_repository(claims.origin, &claims.suites)
        {
            let (origin, suites) = (
                claims.origin.unwrap_or_default(),
                claims.suites.join("\" or \""),
            );
            let message = format!(
                "the policy does not approve {name} for the origin \"{origin}\" and the suite \"{suites}\""
            );
            (Code::OutOfScope, message)
        } else if claims.has_sha1_link && !self.allow_sha1 {
            let message = format!("the chain has a SHA-1 link, and {name} lacks allow_sha1 = true");
            (Code::Sha1Link, message)
        } else {
            return None;
        };
        Some(Objection::new(code, message))
    }
}

/// How the key's life had ended by `at`, if it had.
pub(super) fn lapse(key: &KeyState, at: Timestamp) -> Option<Objection> {
    let ended = |end: Option<Timestamp>, code, verb| {
        end.filter(|end| *end <= at)
            .map(|end| Objection::new(code, format!("the key {} {verb} on {end}", key.name())))
    };
    ended(key.retired, Code::KeyRetired, "was retired")
        .or_else(|| ended(key.expires, Code::KeyExpired, "expired"))
}
