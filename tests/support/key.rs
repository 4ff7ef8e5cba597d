//! OpenPGP keys with any history, and the signatures that they make.

use std::io::Write;
use std::time::SystemTime;

use sequoia_openpgp::cert::prelude::*;
use sequoia_openpgp::crypto::{KeyPair, Signer};
use sequoia_openpgp::packet::key::{Key4, PrimaryRole, SecretParts, SubordinateRole};
use sequoia_openpgp::packet::signature::{Signature3, SignatureBuilder};
use sequoia_openpgp::packet::{self, Signature, UserID};
use sequoia_openpgp::serialize::{Serialize, SerializeInto};
use sequoia_openpgp::types::{Curve, HashAlgorithm, KeyFlags, ReasonForRevocation, SignatureType};
use sequoia_openpgp::{Packet, armor as ascii};

const CREATED: &str = "2020-01-01";
/// When every test signature is made.
const SIGNED: &str = "2024-06-01";

#[derive(Clone)]
pub(crate) struct Key {
    primary: packet::Key<SecretParts, PrimaryRole>,
    subkey: Option<packet::Key<SecretParts, SubordinateRole>>,
    bound: SystemTime,
    expires: Option<SystemTime>,
    binding_hash: HashAlgorithm,
    pub(crate) hash: HashAlgorithm,
    revocations: Vec<Signature>,
}

fn time(date: &str) -> SystemTime {
    format!("{date}T00:00:00Z")
        .parse::<jiff::Timestamp>()
        .unwrap()
        .try_into()
        .unwrap()
}

fn dated(kind: SignatureType, date: SystemTime) -> SignatureBuilder {
    SignatureBuilder::new(kind)
        .set_signature_creation_time(date)
        .unwrap()
}

impl Key {
    pub(crate) fn new() -> Self {
        Self::of(Key4::generate_ecc(true, Curve::Ed25519).unwrap())
    }

    pub(crate) fn rsa(bits: usize) -> Self {
        Self::of(Key4::generate_rsa(bits).unwrap())
    }

    fn of(mut primary: Key4<SecretParts, PrimaryRole>) -> Self {
        primary.set_creation_time(time(CREATED)).unwrap();
        let hash = HashAlgorithm::SHA256;
        Self {
            primary: primary.into(),
            subkey: None,
            bound: time(CREATED),
            expires: None,
            binding_hash: hash,
            hash,
            revocations: Vec::new(),
        }
    }

    /// From now on a new subkey signs.
    pub(crate) fn with_subkey(&self) -> Self {
        let mut subkey = Key4::generate_ecc(true, Curve::Ed25519).unwrap();
        subkey.set_creation_time(time(CREATED)).unwrap();
        Self {
            subkey: Some(subkey.into()),
            ..self.clone()
        }
    }

    /// A copy whose only self-signature is made on one date and sets the expiry to another.
    pub(crate) fn expiring(&self, bound: &str, expires: &str) -> Self {
        Self {
            bound: time(bound),
            expires: Some(time(expires)),
            ..self.clone()
        }
    }

    pub(crate) fn bound_with(&self, binding_hash: HashAlgorithm) -> Self {
        Self {
            binding_hash,
            ..self.clone()
        }
    }

    /// Revokes the key that signs: the subkey, if there is one.
    pub(crate) fn revoked(&self, date: &str, reason: Option<ReasonForRevocation>) -> Self {
        let kind = if self.subkey.is_some() {
            SignatureType::SubkeyRevocation
        } else {
            SignatureType::KeyRevocation
        };
        let mut builder = dated(kind, time(date));
        if let Some(reason) = reason {
            builder = builder.set_reason_for_revocation(reason, b"").unwrap();
        }
        let revocation = match &self.subkey {
            Some(subkey) => builder.sign_subkey_binding(&mut self.certifier(), None, subkey),
            None => builder.sign_direct_key(&mut self.certifier(), None),
        };
        Self {
            revocations: vec![revocation.unwrap()],
            ..self.clone()
        }
    }

    pub(crate) fn revocation_certificate(&self) -> Vec<u8> {
        armor(ascii::Kind::PublicKey, &self.revocations).into_bytes()
    }

    pub(crate) fn fingerprint(&self) -> String {
        self.primary.fingerprint().to_hex()
    }

    pub(crate) fn subkey_fingerprint(&self) -> String {
        self.subkey.as_ref().unwrap().fingerprint().to_hex()
    }

    fn certifier(&self) -> KeyPair {
        self.primary.clone().into_keypair().unwrap()
    }

    fn signer(&self) -> KeyPair {
        self.subkey
            .clone()
            .map_or_else(|| self.certifier(), |subkey| subkey.into_keypair().unwrap())
    }

    fn certificate(&self) -> Cert {
        let user = UserID::from("Example archive key");
        let lifetime = self
            .expires
            .map(|end| end.duration_since(time(CREATED)).unwrap());
        let binding = |kind| {
            dated(kind, self.bound)
                .set_hash_algo(self.binding_hash)
                .set_key_validity_period(lifetime)
                .unwrap()
        };
        let signing = KeyFlags::empty().set_signing();
        let certification = binding(SignatureType::PositiveCertification)
            .set_key_flags(signing.clone().set_certification())
            .unwrap();
        let certification = certification
            .sign_userid_binding(&mut self.certifier(), None, &user)
            .unwrap();
        let mut packets: Vec<Packet> = vec![
            self.primary.clone().into(),
            user.into(),
            certification.into(),
        ];
        if let Some(subkey) = &self.subkey {
            let consent = dated(SignatureType::PrimaryKeyBinding, self.bound)
                .sign_primary_key_binding(&mut self.signer(), &self.primary, subkey);
            let binding = binding(SignatureType::SubkeyBinding)
                .set_key_flags(signing)
                .unwrap()
                .set_embedded_signature(consent.unwrap())
                .unwrap();
            packets.extend([
                subkey.clone().into(),
                binding
                    .sign_subkey_binding(&mut self.certifier(), None, subkey)
                    .unwrap()
                    .into(),
            ]);
        }
        Cert::from_packets(packets.into_iter())
            .unwrap()
            .insert_packets(self.revocations.clone())
            .unwrap()
            .0
    }

    pub(crate) fn binary(&self) -> Vec<u8> {
        self.certificate().to_vec().unwrap()
    }

    pub(crate) fn armored(&self) -> Vec<u8> {
        self.certificate().armored().to_vec().unwrap()
    }

    pub(crate) fn secret(&self) -> Vec<u8> {
        self.certificate().as_tsk().to_vec().unwrap()
    }

    pub(crate) fn sign_with(
        &self,
        kind: SignatureType,
        bytes: &[u8],
        adjust: impl FnOnce(SignatureBuilder) -> SignatureBuilder,
    ) -> Signature {
        adjust(dated(kind, time(SIGNED)).set_hash_algo(self.hash))
            .sign_message(&mut self.signer(), bytes)
            .unwrap()
    }

    pub(crate) fn sign(&self, bytes: &[u8]) -> Signature {
        self.sign_with(SignatureType::Binary, bytes, |builder| builder)
    }

    /// Over a text as it is signed in the clear: CRLF line ends, and none after the last line.
    pub(crate) fn sign_clear(&self, text: &str) -> Signature {
        let lines: Vec<&str> = text.lines().map(str::trim_end).collect();
        self.sign_with(
            SignatureType::Text,
            lines.join("\r\n").as_bytes(),
            |builder| builder,
        )
    }

    /// RFC 4880, 5.2.2.
    pub(crate) fn sign_version_3(&self, bytes: &[u8]) -> Signature {
        let seconds = u32::try_from(
            time(SIGNED)
                .duration_since(SystemTime::UNIX_EPOCH)
                .unwrap()
                .as_secs(),
        )
        .unwrap();
        let digest = hex::decode(super::sha256(
            [bytes, &[0], &seconds.to_be_bytes()].concat(),
        ))
        .unwrap();
        let mpis = self.signer().sign(self.hash, &digest).unwrap();
        let (issuer, algorithm) = (self.primary.keyid(), self.primary.pk_algo());
        Signature3::new(
            SignatureType::Binary,
            seconds.into(),
            issuer,
            algorithm,
            self.hash,
            [digest[0], digest[1]],
            mpis,
        )
        .into()
    }
}

pub(crate) fn armor(kind: ascii::Kind, signatures: &[Signature]) -> String {
    let mut writer = ascii::Writer::new(Vec::new(), kind).unwrap();
    for signature in signatures {
        Packet::from(signature.clone())
            .serialize(&mut writer)
            .unwrap();
    }
    writer.flush().unwrap();
    String::from_utf8(writer.finalize().unwrap()).unwrap()
}

pub(crate) fn clearsign(text: &str, signatures: &[Signature]) -> String {
    format!(
        "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{text}{}",
        armor(ascii::Kind::Signature, signatures)
    )
}
