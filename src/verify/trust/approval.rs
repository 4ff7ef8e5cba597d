//! The second decision: did enough approved keys sign, and may their publisher speak for this?

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    Check, Dates, Frozen, KeyState, Keyring, Objection, Packets, Policy, Publisher, Purpose,
    Signature,
};
use crate::messages::text;
use crate::verify::code::Code;

/// A policy applied for one purpose at one time.
pub(crate) struct Trust<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) purpose: Purpose,
    pub(crate) at: Timestamp,
    /// The policy's keys, merged with those that came with the evidence.
    keys: Keyring,
}

/// What a signed text says of itself.
pub(crate) struct Claims<'a> {
    pub(crate) origin: Option<&'a str>,
    pub(crate) suite: Option<&'a str>,
    pub(crate) codename: Option<&'a str>,
    pub(crate) dates: Dates,
    /// A form of signature that package managers no longer accept.
    pub(crate) outdated_form: Option<&'static str>,
}

impl<'a> Claims<'a> {
    /// Its suite and its codename.
    pub(super) fn suites(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.suite.into_iter().chain(self.codename)
    }
}

/// The three decisions about one signed text.
#[derive(Debug, Clone)]
pub(crate) struct Assessment {
    pub(crate) signatures: Vec<Signature>,
    /// For each signature, whether it counts for a publisher.
    pub(crate) counted: Vec<bool>,
    /// Positions in the policy of the publishers that vouch for the text's origin. That is so under
    /// either purpose: a key that has since expired still contradicts a changed file.
    pub(crate) publishers: Vec<usize>,
    /// Those among them whose signatures also count today.
    pub(super) current: Vec<usize>,
    /// Set if it is the last metadata of a frozen suite.
    pub(crate) frozen: Option<Frozen>,
    /// The suites whose updates it carries.
    pub(super) updated_suites: Vec<String>,
    /// Set when an approved key's signature is bad. Then nobody vouches.
    pub(crate) forgery: Option<Objection>,
    /// Why nobody vouches.
    pub(crate) refusals: Vec<Objection>,
    /// Why the purpose `current` does not, or would not, accept the text.
    pub(crate) not_current: Vec<Objection>,
    /// What an auditor should know of the signatures by approved keys.
    pub(crate) notes: Vec<Objection>,
}

impl<'a> Trust<'a> {
    pub(crate) fn new(policy: &'a Policy, purpose: Purpose, at: Timestamp) -> Self {
        Self {
            policy,
            purpose,
            at,
            keys: policy.keys.clone(),
        }
    }

    /// Adds key material that came with the evidence.
    pub(crate) fn supply(&mut self, keys: &Keyring) {
        self.keys.merge(keys);
    }

    pub(crate) fn keys(&self) -> &Keyring {
        &self.keys
    }

    /// Whether the policy's own keyrings hold the signing key.
    pub(crate) fn holds(&self, key: &KeyState) -> bool {
        self.policy_copy(key).is_some()
    }

    /// Whether text that is assessed so meets the purpose.
    pub(crate) fn accepts(&self, assessment: &Assessment) -> bool {
        !assessment.publishers.is_empty()
            && (self.purpose == Purpose::Historical || assessment.not_current.is_empty())
    }

    /// Whether a publisher that vouches for the text may speak for a member of a package. `path`
    /// gives each spelling of the member's path.
    pub(crate) fn covers(
        &self,
        assessment: &Assessment,
        package: &str,
        path: impl Fn() -> Vec<Vec<u8>>,
    ) -> bool {
        assessment
            .publishers
            .iter()
            .any(|position| self.policy.publishers[*position].covers_member(package, &path))
    }

    /// As [`Self::covers`], and the text and that publisher's signatures meet the purpose.
    pub(crate) fn accepts_member(
        &self,
        assessment: &Assessment,
        package: &str,
        path: impl Fn() -> Vec<Vec<u8>>,
    ) -> bool {
        let publishers = if self.purpose == Purpose::Current {
            &assessment.current
        } else {
            &assessment.publishers
        };
        self.accepts(assessment)
            && publishers
                .iter()
                .any(|position| self.policy.publishers[*position].covers_member(package, &path))
    }

    pub(crate) fn assess(
        &self,
        document: &[u8],
        packets: &Packets,
        claims: &Claims<'_>,
    ) -> Assessment {
        let signatures = packets.check(document, &self.keys);
        let forgery = signatures
            .iter()
            .find_map(|signature| self.forgery(signature));
        let (mut publishers, refusals) = self.vouching(&signatures, claims, Purpose::Historical);
        if forgery.is_some() {
            publishers.clear();
        }
        let (current, current_refusals) = self.vouching(&signatures, claims, Purpose::Current);
        let mut not_current = if current.is_empty() {
            current_refusals
        } else {
            Vec::new()
        };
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
            let counts = |purpose: Purpose| {
                publishers.iter().filter_map(move |position| {
                    self.count(signature, &self.policy.publishers[*position], purpose)
                })
            };
            counted.push(counts(self.purpose).any(|count| count.is_ok()));
            match counts(Purpose::Historical).min_by_key(Result::is_err) {
                Some(Ok(_)) => notes.extend(self.notes(signature)),
                Some(Err(objection)) => notes.push(objection),
                None => {}
            }
        }
        let (frozen, updated_suites) = (
            Frozen::find(self.policy, &current, claims),
            claims.updated_suites(),
        );
        Assessment {
            signatures,
            counted,
            publishers,
            current,
            frozen,
            updated_suites,
            forgery,
            refusals,
            not_current,
            notes,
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
    fn vouching(
        &self,
        signatures: &[Signature],
        claims: &Claims<'_>,
        purpose: Purpose,
    ) -> (Vec<usize>, Vec<Objection>) {
        let (mut publishers, mut refusals) = (Vec::new(), Vec::new());
        let suites: Vec<&str> = claims.suites().collect();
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
            if keys.len() < publisher.min_signatures {
                let message = format!(
                    "{} needs signatures by {} distinct approved keys and has {}",
                    publisher.name,
                    publisher.min_signatures,
                    keys.len()
                );
                refusals.push(Objection::new(Code::TooFewSignatures, message));
            } else if !publisher.covers_repository(claims.origin, &suites) {
                let message = format!(
                    "the policy does not approve {} for the origin \"{}\" and the suite \"{}\"",
                    publisher.name,
                    claims.origin.unwrap_or_default(),
                    suites.join("\" or \"")
                );
                refusals.push(Objection::new(Code::OutOfScope, message));
            } else {
                publishers.push(position);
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

    /// Explains signatures of which the policy knows nothing.
    fn strangers(&self, signatures: &[Signature]) -> Objection {
        let approved = || {
            self.policy
                .publishers
                .iter()
                .flat_map(|publisher| &publisher.fingerprints)
        };
        for signature in signatures {
            let key = signature.key();
            if let Some((key, subkey)) = key.and_then(|key| Some((key, key.subkey.as_ref()?)))
                && approved().any(|fingerprint| fingerprint == subkey)
            {
                let message = format!(
                    "the policy names the subkey {subkey} where it must name its primary key {}",
                    key.primary
                );
                return Objection::new(Code::SubkeyInPolicy, message);
            }
            if key.is_none()
                && approved()
                    .any(|fingerprint| fingerprint.to_string().ends_with(&signature.issuer))
            {
                let message = format!(
                    "neither the policy's keyrings nor the bundle hold the approved key {}",
                    signature.issuer
                );
                return Objection::new(Code::KeyMissing, message);
            }
        }
        let name = |signature: &Signature| match signature.key() {
            Some(KeyState {
                primary,
                user_id: Some(user),
                ..
            }) => {
                format!("{primary} (which calls itself \"{user}\")")
            }
            Some(key) => key.primary.to_string(),
            None => format!("{} (no such key is at hand)", signature.issuer),
        };
        let signers = text::some_of(signatures.iter().map(name), 3);
        Objection::new(
            Code::KeyNotApproved,
            format!("the policy does not approve its signer {signers}"),
        )
    }

    /// Whether a signature counts for a publisher; `None` if it is not by one of its keys.
    fn count<'s>(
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
                "the signature by {name} is weak ({}); allow_weak accepts that for historical purposes only",
                signature.algorithm
            );
            return refuse(Code::WeakSignature, message);
        }
        match self.not_current(signature, key).into_iter().next() {
            Some(objection) if purpose == Purpose::Current => Some(Err(objection)),
            _ => Some(Ok(key)),
        }
    }

    /// What keeps a good signature from counting today, though it proves origin.
    fn not_current(&self, signature: &Signature, key: &KeyState) -> Vec<Objection> {
        let held = self.policy_copy(key);
        // The evidence's copy of a key may end its life early, but never extend it.
        let lapse = lapse(key, self.at).or_else(|| lapse(held.as_ref()?, self.at));
        let expired = signature.expires.filter(|end| *end <= self.at).map(|end| {
            Objection::new(
                Code::SignatureExpired,
                format!("the signature by {} expired on {end}", key.primary),
            )
        });
        let from_bundle = held.is_none().then(|| {
            let message = format!(
                "the key {} comes from the bundle, whose author could have stripped a revocation; a keyring in \
                 the policy closes that gap",
                key.name()
            );
            Objection::new(Code::KeyFromBundle, message)
        });
        [lapse, expired, from_bundle]
            .into_iter()
            .flatten()
            .collect()
    }

    fn notes(&self, signature: &Signature) -> Vec<Objection> {
        let Some(key) = signature.key() else {
            return Vec::new();
        };
        let mut notes = self.not_current(signature, key);
        if signature.weak {
            let message = format!(
                "allow_weak admits the weak signature by {} ({})",
                key.primary, signature.algorithm
            );
            notes.push(Objection::new(Code::WeakSignature, message));
        }
        if key.sha1_self_signature {
            notes.push(Objection::new(
                Code::Sha1SelfSignature,
                format!("the key {} has a SHA-1 self-signature", key.primary),
            ));
        }
        notes
    }

    fn policy_copy(&self, key: &KeyState) -> Option<KeyState> {
        self.policy
            .keys
            .states(&key.primary)
            .into_iter()
            .find(|held| held.subkey == key.subkey && held.can_sign)
    }
}

/// How the key's life had ended by `at`, if it had.
fn lapse(key: &KeyState, at: Timestamp) -> Option<Objection> {
    let ended = |end: Option<Timestamp>, code, verb| {
        end.filter(|end| *end <= at)
            .map(|end| Objection::new(code, format!("the key {} {verb} on {end}", key.name())))
    };
    ended(key.retired, Code::KeyRetired, "was retired")
        .or_else(|| ended(key.expires, Code::KeyExpired, "expired"))
}
