//! Reading signatures. Nothing here checks one.

use sequoia_openpgp::parse::{PacketParser, PacketParserResult, Parse};
use sequoia_openpgp::serialize::SerializeInto;
use sequoia_openpgp::{Packet, packet};

use super::{Fingerprint, Keyring};
use crate::resources::limits;

/// The signatures on one text, parsed and not yet checked.
#[derive(Debug, Clone, Default)]
pub(crate) struct Packets {
    pub(super) open_pgp: Vec<packet::Signature>,
    pub(super) bare: Vec<BareSignature>,
}

/// An RSA signature in the form of PKCS #1 v1.5, with nothing around it.
#[derive(Debug, Clone)]
pub(crate) struct BareSignature {
    /// What it calls its key. That is only for people.
    pub(crate) label: String,
    pub(crate) hash: BareHash,
    pub(crate) bytes: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum BareHash {
    Sha1,
    Sha256,
    Sha512,
}

impl Packets {
    /// Adds an armored or binary block, which must hold signatures and nothing else.
    pub(crate) fn add(&mut self, block: &[u8]) -> Result<(), String> {
        let damaged = |error| format!("its signature block is damaged ({error})");
        let mut next = PacketParser::from_bytes(block).map_err(damaged)?;
        while let PacketParserResult::Some(parser) = next {
            let (packet, rest) = parser.next().map_err(damaged)?;
            match packet {
                Packet::Signature(signature) => self.open_pgp.push(signature),
                other => {
                    return Err(format!(
                        "its signature block holds a packet that is no readable signature ({})",
                        other.tag()
                    ));
                }
            }
            self.check_count()?;
            next = rest;
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.open_pgp.is_empty() && self.bare.is_empty()
    }

    pub(crate) fn add_bare(&mut self, signature: BareSignature) -> Result<(), String> {
        self.bare.push(signature);
        self.check_count()
    }

    fn check_count(&self) -> Result<(), String> {
        let count = self.open_pgp.len() + self.bare.len();
        limits::SIGNATURES
            .check(count)
            .map_err(|_| format!("it is {}", limits::SIGNATURES))
    }

    /// The OpenPGP signatures of the versions before 6, which older tools read, in binary form.
    pub(crate) fn before_version_6(&self) -> Vec<u8> {
        let older = self
            .open_pgp
            .iter()
            .filter(|signature| signature.version() < 6);
        let packets = older.filter_map(|signature| Packet::from(signature.clone()).to_vec().ok());
        packets.flatten().collect()
    }

    /// The primary keys of the certificates that the OpenPGP signatures name.
    pub(crate) fn named_keys(&self, keys: &Keyring) -> Vec<Fingerprint> {
        let signatures = self.open_pgp.iter();
        let named = signatures.flat_map(|signature| keys.named(&signature.get_issuers()));
        named.map(|key| key.primary).collect()
    }
}
