//! Keyrings as files: reading the forms in which people keep public keys, and writing keys out
//! again.

use sequoia_openpgp::parse::{PacketParser, PacketParserResult, Parse};
use sequoia_openpgp::serialize::SerializeInto;
use sequoia_openpgp::{Cert, Packet};

use super::{Fingerprint, Keyring, bare_key_file};
use crate::encoding::saved_text;
use crate::messages::text;
use crate::resources::limits::{self, Budget};

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";

const PACKETS_FOR_A_BARE_KEY: u64 = 20;

impl Keyring {
    /// Whether a file that begins so could be a keyring.
    pub(crate) fn recognises(head: &[u8]) -> bool {
        // The packet tag "public key" in the old and the new packet format.
        matches!(head.first(), Some(0x98..=0x9a | 0xc6))
            || [BEGIN, bare_key_file::BEGIN]
                .iter()
                .any(|begin| memchr::memmem::find(head, begin.as_bytes()).is_some())
    }

    /// Adds a binary keyring, or every armored or PEM block of a text; gives the number of keys in it.
    pub(crate) fn add(&mut self, bytes: &[u8]) -> Result<usize, String> {
        self.add_within(bytes, &Budget::new(limits::KEY_PACKETS))
    }

    /// As [`Self::add`]. Sorting out a certificate takes more than linear time, so packets are
    /// budgeted.
    pub(crate) fn add_within(&mut self, bytes: &[u8], budget: &Budget) -> Result<usize, String> {
        if bytes.get(8..12) == Some(b"KBXf") {
            return Err(
                "it is a GnuPG keybox; export the keys with `gpg --export --armor`".to_owned(),
            );
        }
        let (mut packets, mut bare_keys) = (Vec::new(), Vec::new());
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
            blocks(&text, BEGIN, END)
                .iter()
                .try_for_each(|block| parse(block.as_bytes()))?;
            bare_keys = blocks(&text, bare_key_file::BEGIN, bare_key_file::END);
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
        for block in &bare_keys {
            // Each signature is tried against every bare key, so one costs as much as many packets.
            budget
                .spend(PACKETS_FOR_A_BARE_KEY)
                .map_err(|error| format!("it is {}", error.cause()))?;
            self.bare.add(block)?;
        }
        match self.add_packets(packets) + bare_keys.len() {
            0 => Err("it holds no OpenPGP public key, and no public key in PEM form".to_owned()),
            count => Ok(count),
        }
    }

    pub(crate) fn primaries(&self) -> impl Iterator<Item = &Fingerprint> {
        let bare = self.bare.keys.iter().map(|key| &key.state.primary);
        self.certificates.keys().chain(bare)
    }

    /// A certificate in binary form, or a bare key in PEM form.
    pub(crate) fn export(&self, primary: &Fingerprint) -> Option<Vec<u8>> {
        match self.certificates.get(primary) {
            Some(entry) => Some(entry.packets.concat()),
            None => self.bare.export(primary),
        }
    }

    pub(crate) fn export_armored(&self, primary: &Fingerprint) -> Option<Vec<u8>> {
        match self.certificates.get(primary) {
            Some(entry) => entry.certificate.armored().to_vec().ok(),
            None => self.bare.export(primary),
        }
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
            .find(|(_, entry)| has_it(&entry.certificate))?;
        (!self.certificates.contains_key(fingerprint)).then_some(primary)
    }
}

/// Each armored block without its indentation, which a key gets when it is pasted or stands in a
/// `Signed-By` field. There a lone "." is an empty line.
fn blocks(text: &str, begin: &str, end: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut open: Option<String> = None;
    for line in text.lines().map(str::trim) {
        if line == begin
            || line
                .strip_suffix(begin)
                .is_some_and(|field| field.trim_end().eq_ignore_ascii_case("signed-by:"))
        {
            open = Some(format!("{begin}\n"));
        } else if let Some(block) = &mut open {
            block.push_str(if line == "." { "" } else { line });
            block.push('\n');
            if line == end {
                blocks.extend(open.take());
            }
        }
    }
    // An unfinished block goes to the parser too, which says what is wrong with it.
    blocks.extend(open);
    blocks
}
