//! Public key material, and what each key says of itself. Holding a key approves nothing.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use sequoia_openpgp::cert::prelude::*;
use sequoia_openpgp::crypto::mpi;
use sequoia_openpgp::packet::key::{PublicParts, UnspecifiedRole};
use sequoia_openpgp::packet::{Key, Signature};
use sequoia_openpgp::parse::{PacketParser, PacketParserResult, Parse};
use sequoia_openpgp::policy::HashAlgoSecurity;
use sequoia_openpgp::serialize::SerializeInto;
use sequoia_openpgp::types::{Curve, HashAlgorithm, RevocationType, SignatureType};
use sequoia_openpgp::{KeyHandle, Packet};

use super::Fingerprint;
use crate::encoding::saved_text;
use crate::messages::text;
use crate::resources::limits::{self, Budget};

pub(super) type PublicKey = Key<PublicParts, UnspecifiedRole>;

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";

/// Certificates by primary fingerprint. Copies of one certificate are merged, so that a revocation
/// or an extension counts whichever copy carried it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Keyring {
    certificates: BTreeMap<Fingerprint, Arc<Held>>,
}

/// A certificate. Checking its self-signatures is most of the cost of trust, and nearly all that
/// Sequoia does with one checks them, so as little as possible is asked of it, and only once.
#[derive(Debug)]
struct Held {
    certificate: Cert,
    /// Its packets as they were read, without other keys' certifications, which nothing reads.
    packets: Vec<Vec<u8>>,
    states: OnceLock<Vec<KeyState>>,
}

impl Held {
    fn new(certificate: Cert, packets: impl IntoIterator<Item = Packet>) -> Arc<Self> {
        let is_foreign = |packet: &Packet| matches!(packet, Packet::Signature(signature) if !signature.get_issuers().is_empty() && !is_by(signature, &certificate));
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
        self.states.get_or_init(|| {
            let mut states = states(&self.certificate);
            states.extend(unbound_keys(&self.certificate, &states));
            states
        })
    }
}

/// One signing key, by its newest self-signatures.
#[derive(Debug, Clone)]
pub(crate) struct KeyState {
    pub(crate) primary: Fingerprint,
    pub(crate) subkey: Option<Fingerprint>,
    /// The key's own claim about its owner.
    pub(crate) user_id: Option<String>,
    pub(crate) can_sign: bool,
    pub(crate) expires: Option<Timestamp>,
    /// Revoked as superseded or no longer used.
    pub(crate) retired: Option<Timestamp>,
    /// Revoked as compromised, or without a reason.
    pub(crate) compromised: bool,
    pub(crate) sha1_self_signature: bool,
    /// Why nothing that the key signs can be judged. Such a key has no proven dates, flags or owner.
    pub(super) unusable: Option<String>,
    pub(super) key: PublicKey,
}

impl KeyState {
    /// For messages.
    pub(super) fn name(&self) -> String {
        self.subkey.as_ref().map_or_else(
            || self.primary.to_string(),
            |subkey| format!("{subkey} (a subkey of {})", self.primary),
        )
    }
}

/// Accepts any self-signature but an MD5 one. The key is approved by its fingerprint, so an old
/// self-signature weakens little, and widely used keys have only SHA-1 ones.
#[derive(Debug)]
struct SelfSignatures;

impl sequoia_openpgp::policy::Policy for SelfSignatures {
    fn signature(&self, signature: &Signature, _: HashAlgoSecurity) -> sequoia_openpgp::Result<()> {
        match signature.hash_algo() {
            HashAlgorithm::MD5 => {
                Err(sequoia_openpgp::Error::UnsupportedHashAlgorithm(HashAlgorithm::MD5).into())
            }
            _ => Ok(()),
        }
    }

    fn key(&self, _: &ValidErasedKeyAmalgamation<'_, PublicParts>) -> sequoia_openpgp::Result<()> {
        Ok(())
    }
}

impl Keyring {
    /// Whether a file that begins so could be a keyring.
    pub(crate) fn recognises(head: &[u8]) -> bool {
        // The packet tag "public key" in the old and the new packet format.
        matches!(head.first(), Some(0x98..=0x9a | 0xc6))
            || memchr::memmem::find(head, BEGIN.as_bytes()).is_some()
    }

    /// Adds a binary keyring, or every armored block of a text; gives the number of keys in it.
    pub(crate) fn add(&mut self, bytes: &[u8]) -> Result<usize, String> {
        self.add_within(bytes, &Budget::new(limits::KEY_PACKETS))
    }

    /// As [`Self::add`]. Sorting out a certificate takes more than linear time, so packets are budgeted.
    pub(crate) fn add_within(&mut self, bytes: &[u8], budget: &Budget) -> Result<usize, String> {
        if bytes.get(8..12) == Some(b"KBXf") {
            return Err(
                "it is a GnuPG keybox; export the keys with `gpg --export --armor`".to_owned(),
            );
        }
        let mut packets = Vec::new();
        let mut parse = |bytes: &[u8]| {
            let damaged = |error| format!("it is not OpenPGP key material ({error})");
            let mut next = PacketParser::from_bytes(bytes).map_err(damaged)?;
            while let PacketParserResult::Some(parser) = next {
                budget
                    .spend(1)
                    .map_err(|error| format!("it is {}", error.cause()))?;
                let (packet, rest) = parser.next().map_err(damaged)?;
                packets.push(packet);
                next = rest;
            }
            Ok::<(), String>(())
        };
        if matches!(bytes.first(), Some(0x80..=0xcf)) {
            parse(bytes)?;
        } else {
            let text = text::lossless(&saved_text::with_line_feeds(&saved_text::decode(bytes)));
            armored_blocks(&text)
                .iter()
                .try_for_each(|block| parse(block.as_bytes()))?;
        }
        if packets
            .iter()
            .any(|packet| matches!(packet, Packet::SecretKey(_) | Packet::SecretSubkey(_)))
        {
            return Err(
                "it holds a secret key; export the public one with `gpg --export --armor`"
                    .to_owned(),
            );
        }
        match self.add_packets(packets) {
            0 => Err("it holds no OpenPGP public key".to_owned()),
            count => Ok(count),
        }
    }

    fn add_packets(&mut self, mut packets: Vec<Packet>) -> usize {
        packets.retain(|packet| !matches!(packet, Packet::Trust(_) | Packet::Marker(_)));
        let mut count = 0;
        let begins_key = |packet: &Packet| packet.tag() == sequoia_openpgp::packet::Tag::PublicKey;
        for own in packets.chunk_by(|_, next| !begins_key(next)) {
            // A key of a version that is not supported must not hide the others.
            if let Ok(certificate) = Cert::from_packets(own.iter().cloned()) {
                self.insert(Held::new(certificate, own.iter().cloned()));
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
        for held in self.certificates.values_mut() {
            let own: Vec<Signature> = revocations
                .iter()
                .filter(|revocation| is_by(revocation, &held.certificate))
                .map(|own| (*own).clone())
                .collect();
            if !own.is_empty()
                && let Ok((revoked, _)) = held.certificate.clone().insert_packets(own)
            {
                *held = Held::changed(revoked);
            }
        }
        count
    }

    fn insert(&mut self, new: Arc<Held>) {
        let held = self
            .certificates
            .entry(new.certificate.fingerprint().into())
            .or_insert_with(|| Arc::clone(&new));
        let known: HashSet<&Vec<u8>> = held.packets.iter().collect();
        if !new.packets.iter().all(|packet| known.contains(packet))
            && let Ok(merged) = held
                .certificate
                .clone()
                .merge_public(new.certificate.clone())
        {
            *held = Held::changed(merged);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other
            .certificates
            .values()
            .cloned()
            .for_each(|held| self.insert(held));
    }

    pub(crate) fn primaries(&self) -> impl Iterator<Item = &Fingerprint> {
        self.certificates.keys()
    }

    /// The certificate in binary form.
    pub(crate) fn export(&self, primary: &Fingerprint) -> Option<Vec<u8>> {
        Some(self.certificates.get(primary)?.packets.concat())
    }

    pub(crate) fn export_armored(&self, primary: &Fingerprint) -> Option<Vec<u8>> {
        self.certificates
            .get(primary)?
            .certificate
            .armored()
            .to_vec()
            .ok()
    }

    /// The primary key, if `fingerprint` is one of its subkeys and no primary itself.
    pub(crate) fn primary_of_subkey(&self, fingerprint: &Fingerprint) -> Option<&Fingerprint> {
        let has_it = |certificate: &Cert| {
            certificate
                .keys()
                .subkeys()
                .any(|subkey| Fingerprint::from(subkey.key().fingerprint()) == *fingerprint)
        };
        let (primary, _) = self
            .certificates
            .iter()
            .find(|(_, held)| has_it(&held.certificate))?;
        (!self.certificates.contains_key(fingerprint)).then_some(primary)
    }

    /// The primary key and then its subkeys; empty if the keyring lacks it, or its self-signatures do not hold.
    pub(crate) fn states(&self, primary: &Fingerprint) -> Vec<KeyState> {
        let states = self
            .certificates
            .get(primary)
            .into_iter()
            .flat_map(|held| held.states());
        states
            .filter(|state| state.unusable.is_none())
            .cloned()
            .collect()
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
            .filter(|held| held.certificate.keys().any(|key| is_named(key.key())));
        holders
            .flat_map(|held| held.states())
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

/// Each armored block without its indentation, which a key gets when it is pasted or stands in an
/// apt source file. There a lone "." is an empty line.
fn armored_blocks(text: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut open: Option<String> = None;
    for line in text.lines().map(str::trim) {
        if line == BEGIN
            || line
                .strip_suffix(BEGIN)
                .is_some_and(|field| field.trim_end().eq_ignore_ascii_case("signed-by:"))
        {
            open = Some(format!("{BEGIN}\n"));
        } else if let Some(block) = &mut open {
            block.push_str(if line == "." { "" } else { line });
            block.push('\n');
            if line == END {
                blocks.extend(open.take());
            }
        }
    }
    // An unfinished block goes to the parser too, which says what is wrong with it.
    blocks.extend(open);
    blocks
}

pub(super) fn timestamp(time: SystemTime) -> Option<Timestamp> {
    Timestamp::try_from(time).ok()
}

fn states(certificate: &Cert) -> Vec<KeyState> {
    // The certificate is read as of its newest self-signature. That needs no clock, and a key whose
    // only self-signature extends its expiry still stands for what it signed before.
    // Each component's self-signatures come newest first.
    let self_signatures = certificate
        .keys()
        .filter_map(|key| key.self_signatures().next());
    let user_signatures = certificate
        .userids()
        .filter_map(|user| user.self_signatures().next());
    let newest = self_signatures
        .chain(user_signatures)
        .filter_map(|signature| signature.signature_creation_time())
        .max();
    let Ok(valid) = certificate.with_policy(&SelfSignatures, newest.unwrap_or(UNIX_EPOCH)) else {
        return Vec::new();
    };
    let primary = valid.primary_key();
    let user_id = valid
        .primary_userid()
        .ok()
        .map(|user| text::shortened(&text::lossless(user.userid().value()), 200));
    let state = |key: ValidErasedKeyAmalgamation<'_, PublicParts>| {
        let revocations: Vec<&Signature> = primary
            .self_revocations()
            .chain(key.self_revocations())
            .collect();
        let is_soft = |revocation: &Signature| {
            revocation
                .reason_for_revocation()
                .is_some_and(|(reason, _)| reason.revocation_type() == RevocationType::Soft)
        };
        let bindings = [primary.binding_signature(), key.binding_signature()];
        KeyState {
            primary: certificate.fingerprint().into(),
            subkey: (!key.primary()).then(|| key.key().fingerprint().into()),
            user_id: user_id.clone(),
            // Old primary keys carry no flags and may do anything.
            can_sign: key
                .key_flags()
                .map_or(key.primary(), |flags| flags.for_signing()),
            expires: [primary.key_expiration_time(), key.key_expiration_time()]
                .into_iter()
                .flatten()
                .min()
                .and_then(timestamp),
            retired: revocations
                .iter()
                .filter_map(|revocation| revocation.signature_creation_time())
                .min()
                .and_then(timestamp),
            compromised: !revocations.iter().all(|revocation| is_soft(revocation)),
            sha1_self_signature: bindings
                .iter()
                .any(|binding| binding.hash_algo() == HashAlgorithm::SHA1),
            unusable: None,
            key: key.key().clone(),
        }
    };
    valid.keys().map(state).collect()
}

/// The keys of a certificate that no valid self-signature binds. They are kept only so that a
/// signature by one of them is refused for its real cause, and not as by an unknown key.
fn unbound_keys(certificate: &Cert, bound: &[KeyState]) -> Vec<KeyState> {
    let primary: PublicKey = certificate
        .primary_key()
        .key()
        .clone()
        .role_into_unspecified();
    let is_md5 = |signature: &Signature| signature.hash_algo() == HashAlgorithm::MD5;
    let has_md5 = certificate
        .userids()
        .any(|user| user.self_signatures().any(is_md5))
        || certificate
            .keys()
            .any(|key| key.self_signatures().any(is_md5));
    let cause =
        |key: &PublicKey| match (unsupported_algorithm(key), unsupported_algorithm(&primary)) {
            (Some(algorithm), _) => {
                format!("the key uses {algorithm}, which distproof does not support")
            }
            (_, Some(algorithm)) => {
                format!("its primary key uses {algorithm}, which distproof does not support")
            }
            _ if has_md5 => "the key's self-signature uses MD5".to_owned(),
            _ => "the key has no valid self-signature".to_owned(),
        };
    let state = |key: &PublicKey| KeyState {
        primary: certificate.fingerprint().into(),
        subkey: (key.fingerprint() != primary.fingerprint()).then(|| key.fingerprint().into()),
        user_id: None,
        can_sign: false,
        expires: None,
        retired: None,
        compromised: false,
        sha1_self_signature: false,
        unusable: Some(cause(key)),
        key: key.clone(),
    };
    let bound: HashSet<_> = bound.iter().map(|state| state.key.fingerprint()).collect();
    certificate
        .keys()
        .filter(|key| !bound.contains(&key.key().fingerprint()))
        .map(|key| state(key.key()))
        .collect()
}

/// The name of the key's algorithm or curve, if signatures with it cannot be checked.
pub(super) fn unsupported_algorithm(key: &PublicKey) -> Option<String> {
    match key.mpis() {
        mpi::PublicKey::ECDSA { curve, .. } | mpi::PublicKey::EdDSA { curve, .. }
            if !curve.is_supported() =>
        {
            Some(format!("the curve {}", curve_name(curve)))
        }
        _ => (!key.pk_algo().is_supported()).then(|| key.pk_algo().to_string()),
    }
}

/// GnuPG offers two curves that Sequoia knows only by their object identifiers.
pub(super) fn curve_name(curve: &Curve) -> String {
    match curve.oid() {
        [0x2b, 0x81, 0x04, 0x00, 0x0a] => "secp256k1".to_owned(),
        [0x2b, 0x65, 0x71] => "Ed448 in GnuPG's form".to_owned(),
        _ => curve.to_string(),
    }
}
