//! Finding the keys in a PEM file.

use std::path::Path;

use memchr::memmem;
use pem::Pem;

use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};

pub(crate) const HOW_TO_MAKE_A_KEY: &str = "Make a key with `openssl genpkey -algorithm ed25519 \
    -out key.pem`, or with `-algorithm EC -pkeyopt ec_paramgen_curve:P-256`; \
    `openssl pkey -in key.pem -pubout` gives its public half.";

/// A PEM block whose label says that it holds a key.
#[derive(PartialEq)]
pub(crate) struct KeyBlock {
    pub(crate) is_private: bool,
    /// By openssl.
    is_encrypted: bool,
    /// Absent if the block is damaged.
    parsed: Option<Pem>,
}

/// The key blocks of a file, of which there is at least one.
///
/// Text and other blocks may stand between them; `openssl ecparam` writes such a block.
pub(crate) fn key_blocks(saved: &[u8], path: &Path) -> Result<Vec<KeyBlock>> {
    let blocks: Vec<KeyBlock> = (pem_blocks(saved).iter())
        .filter_map(|block| KeyBlock::read(block))
        .collect();
    if blocks.is_empty() {
        return Err(refusal(path, "holds no key in PEM", HOW_TO_MAKE_A_KEY));
    }
    Ok(blocks)
}

/// `pem::parse_many` gives up at a damaged block. Parsing each alone keeps the later ones.
fn pem_blocks(saved: &[u8]) -> Vec<Vec<u8>> {
    let text = without_blank_lines(&saved_text::decode(saved));
    let starts: Vec<usize> = memmem::find_iter(&text, "-----BEGIN ").collect();
    let ends = starts.iter().copied().skip(1).chain([text.len()]);
    (starts.iter().zip(ends))
        .map(|(start, end)| text[*start..end].to_vec())
        .collect()
}

/// The contents of each intact block with this label.
#[cfg(feature = "cli")]
pub(crate) fn blocks_labelled(saved: &[u8], label: &str) -> Vec<Vec<u8>> {
    let blocks = pem_blocks(saved)
        .into_iter()
        .filter_map(|block| pem::parse(block).ok());
    blocks
        .filter(|block| block.tag() == label)
        .map(Pem::into_contents)
        .collect()
}

/// Pasting a key can add blank lines, and PEM would take all that precedes one for headers.
fn without_blank_lines(text: &[u8]) -> Vec<u8> {
    saved_text::lines(text)
        .filter(|line| !line.trim_ascii().is_empty())
        .flatten()
        .copied()
        .collect()
}

impl KeyBlock {
    /// `None` if the block is something else, such as a certificate.
    fn read(block: &[u8]) -> Option<Self> {
        // These are read from the text, because a block that does not parse has no label.
        let has = |words: &str| memmem::find(block, words.as_bytes()).is_some();
        has(" KEY-----").then(|| Self {
            is_private: has("PRIVATE KEY-----"),
            is_encrypted: has("BEGIN ENCRYPTED PRIVATE") || has("Proc-Type:"),
            parsed: pem::parse(block).ok(),
        })
    }

    /// The block's label and its key in DER. `path` names the file in errors.
    pub(crate) fn pem(&self, path: &Path) -> Result<&Pem> {
        if self.is_encrypted {
            return Err(refusal(
                path,
                "is encrypted",
                "Decrypt it on the way, without storing it: --key <(openssl pkey -in KEY.pem).",
            ));
        }
        self.parsed.as_ref().ok_or_else(|| {
            let problem = "is damaged: a key is cut short or is not base64";
            refusal(path, problem, "Copy the file again.")
        })
    }
}

pub(crate) fn refusal(path: &Path, problem: &str, next_step: &str) -> Error {
    Error::new(format!("{} {problem}", path.display()), next_step)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each key block, its bytes or the cause of its refusal.
    fn read(text: &[u8]) -> Vec<Result<Vec<u8>, String>> {
        let path = Path::new("keys");
        let contents = |block: &KeyBlock| match block.pem(path) {
            Ok(pem) => Ok(pem.contents().to_vec()),
            Err(error) => Err(error.cause().to_owned()),
        };
        key_blocks(text, path)
            .unwrap()
            .iter()
            .map(contents)
            .collect()
    }

    #[test]
    fn a_key_is_found_however_it_was_pasted() {
        for text in [
            &b"-----BEGIN PUBLIC KEY-----\nAQID\n\nBAUG\n\n-----END PUBLIC KEY-----"[..],
            b"-----BEGIN PUBLIC KEY----- AQID BAUG -----END PUBLIC KEY-----",
            b"caf\xe9\r  -----BEGIN PUBLIC KEY-----\r  AQIDBAUG\r  -----END PUBLIC KEY-----\r",
            b"-----BEGIN EC PARAMETERS-----\n!\n-----END EC PARAMETERS-----\n\
              -----BEGIN EC PRIVATE KEY-----\nAQIDBAUG\n-----END EC PRIVATE KEY-----\n",
        ] {
            assert_eq!(read(text), [Ok(vec![1, 2, 3, 4, 5, 6])]);
        }
    }

    #[test]
    fn both_forms_of_encryption_are_named() {
        for text in [
            "-----BEGIN ENCRYPTED PRIVATE KEY-----\nAQID\n-----END ENCRYPTED PRIVATE KEY-----\n",
            "-----BEGIN EC PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n\
             AQID\n-----END EC PRIVATE KEY-----\n",
        ] {
            assert_eq!(read(text.as_bytes()), [Err("keys is encrypted".to_owned())]);
        }
    }
}
