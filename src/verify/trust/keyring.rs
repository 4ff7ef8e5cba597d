//! Public key material. Holding a key approves nothing.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use sequoia_openpgp::packet::Signature;
use sequoia_openpgp::serialize::SerializeInto;
use sequoia_openpgp::types::SignatureType;
use sequoia_openpgp::{Cert, KeyHandle, Packet};

use super::Fingerprint;
use super::bare_keys::BareKeys;
use super::key_state::{self, KeyState, PublicKey};

/// Certificates by primary fingerprint. Copies of one certificate are merged, so that a revocation
/// or an extension counts whichever copy carried it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Keyring {
    pub(super) certificates: BTreeMap<Fingerprint, Arc<Entry>>,
    pub(super) bare: BareKeys,
}

/// A certificate. Checking its self-signatures is most of the cost of trust, and nearly all that
/// Sequoia does with one checks them, so as little as possible is asked of it, and only once.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) certificate: Cert,
    /// Its packets as they were read, without other keys' certifications, which nothing reads.
    pub(super) packets: Vec<Vec<u8>>,
    states: OnceLock<Vec<KeyState>>,
}

impl Entry {
    fn new(certificate: Cert, packets: impl IntoIterator<Item = Packet>) -> Arc<Self> {
        let is_foreign = |packet: &Packet| match packet {
            Packet::Signature(signature) => {
                !signature.get_issuers().is_empty() && !is_by(signature, &certificate)
            }
            _ => false,
        };
        let packets = packets
            .into_iter()
            .filter(|packet| !is_foreign(packet))
            .filter_map(|packet| packet.to_vec().ok())
            .collect();
        Arc::new(Self {
            certificate,
            packets,
            states: OnceLock::new(),
        })
    }

    fn changed(certificate: Cert) -> Arc<Self> {
        Self::new(certificate.clone(), certificate.into_packets())
    }

    fn states(&self) -> &[KeyState] {
        self.states
            .get_or_init(|| key_state::of_every_key(&self.certificate))
    }
}

impl Keyring {
    /// Adds the certificates among these packets, and gives their number.
    pub(super) fn add_packets(&mut self, mut packets: Vec<Packet>) -> usize {
        packets.retain(|packet| !matches!(packet, Packet::Trust(_) | Packet::Marker(_)));
        let mut count = 0;
        let begins_key = |packet: &Packet| packet.tag() == sequoia_openpgp::packet::Tag::PublicKey;
        for own in packets.chunk_by(|_, next| !begins_key(next)) {
            // A key of a version that is not supported must not hide the others.
            if let Ok(certificate) = Cert::from_packets(own.iter().cloned()) {
                self.insert(Entry::new(certificate, own.iter().cloned()));
                count += 1;
            }
        }
        // A revocation certificate is a lone signature, and may stand anywhere in the file.
        let revocations: Vec<&Signature> = (packets.iter())
            .filter_map(|packet| match packet {
                Packet::Signature(signature) if signature.typ() == SignatureType::KeyRevocation => {
                    Some(signature)
                }
                _ => None,
            })
            .collect();
        for entry in self.certificates.values_mut() {
            let own: Vec<Signature> = revocations
                .iter()
                .filter(|revocation| is_by(revocation, &entry.certificate))
                .map(|own| (*own).clone())
                .collect();
            if !own.is_empty()
                && let Ok((revoked, _)) = entry.certificate.clone().insert_packets(own)
            {
                *entry = Entry::changed(revoked);
            }
        }
        count
    }

    fn insert(&mut self, new: Arc<Entry>) {
        let entry = self
            .certificates
            .entry(new.certificate.fingerprint().into())
            .or_insert_with(|| Arc::clone(&new));
        let known: HashSet<&Vec<u8>> = entry.packets.iter().collect();
        if !new.packets.iter().all(|packet| known.contains(packet))
            && let Ok(merged) = entry
                .certificate
                .clone()
                .merge_public(new.certificate.clone())
        {
            *entry = Entry::changed(merged);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for entry in other.certificates.values() {
            self.insert(Arc::clone(entry));
        }
        for key in &other.bare.keys {
            self.bare.insert(Arc::clone(key));
        }
    }

    /// The primary key and then its subkeys; empty if the keyring lacks it, or its self-signatures
    /// do not hold.
    pub(crate) fn states(&self, primary: &Fingerprint) -> Vec<KeyState> {
        let certificate = self.certificates.get(primary).into_iter();
        let states = certificate.flat_map(|entry| entry.states());
        let states = states.chain(self.bare.get(primary).map(|key| &key.state));
        let usable = states.filter(|state| state.unusable.is_none());
        usable.cloned().collect()
    }

    /// The keys that a signature names.
    pub(super) fn named(&self, issuers: &[KeyHandle]) -> Vec<KeyState> {
        let is_named = |key: &PublicKey| {
            issuers
                .iter()
                .any(|issuer| issuer.aliases(key.key_handle()))
        };
        let holders = self
            .certificates
            .values()
            .filter(|entry| entry.certificate.keys().any(|key| is_named(key.key())));
        holders
            .flat_map(|entry| entry.states())
            .filter(|state| is_named(&state.key))
            .cloned()
            .collect()
    }
}

fn is_by(signature: &Signature, certificate: &Cert) -> bool {
    signature
        .get_issuers()
        .iter()
        .any(|issuer| issuer.aliases(certificate.key_handle()))
}
