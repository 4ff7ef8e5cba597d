//! What an auditor should know about signatures. Nothing here decides whether one counts.

use super::approval::Approval;
use super::{Claims, KeyState, Objection, Purpose, Signature, Trust};
use crate::messages::text;
use crate::verify::code::Code;

impl Trust<'_> {
    /// For each signature whether it counts for a publisher that vouches, and the notes on them all.
    pub(super) fn remarks(
        &self,
        signatures: &[Signature],
        approval: &Approval,
        claims: &Claims<'_>,
    ) -> (Vec<bool>, Vec<Objection>) {
        let publishers = approval.publishers().iter();
        let publishers = publishers.map(|position| &self.policy.publishers[*position]);
        let (mut counted, mut notes) = (Vec::new(), Vec::new());
        for signature in signatures {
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
        if claims.has_sha1_link {
            notes.extend(publishers.map(|publisher| {
                let message = format!(
                    "the chain has a SHA-1 link, which allow_sha1 accepts from {}",
                    publisher.name
                );
                Objection::new(Code::Sha1Link, message)
            }));
        }
        (counted, notes)
    }

    /// Explains signatures of which the policy knows nothing.
    pub(super) fn strangers(&self, signatures: &[Signature]) -> Objection {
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
        if signatures.is_empty() {
            return Objection::new(Code::KeyNotApproved, "it has no signature");
        }
        let signers = text::some_of(signatures.iter().map(name), 3);
        Objection::new(
            Code::KeyNotApproved,
            format!("the policy does not approve its signer {signers}"),
        )
    }

    /// For a signature that counts.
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
}
