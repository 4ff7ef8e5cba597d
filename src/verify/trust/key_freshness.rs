//! Whether a signature that proves origin also counts today.

use super::approval::lapse;
use super::{KeyState, Objection, Signature, Trust};
use crate::verify::code::Code;

impl Trust<'_> {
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
