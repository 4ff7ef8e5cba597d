//! Putting this program's statements into DSSE envelopes, and taking them out.

use std::fmt::Display;
use std::path::Path;

use jiff::Timestamp;

use super::form::{Form, Sealed};
use super::time_stamp::{Authority, Roots, Stamped};
use super::{PrivateKey, PublicKeys, STATEMENT_TYPE, Statement};
use crate::encoding::digest::Digest;
use crate::encoding::dsse::{IN_TOTO, decode_base64, pre_authentication_encoding};
use crate::encoding::{json, saved_text};
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::{disk, limits};

/// Who signs, and how.
pub(crate) struct Signer {
    pub(crate) key: PrivateKey,
    pub(crate) form: Form,
    pub(crate) authority: Option<Authority>,
}

/// What the reviewer believes of signatures.
pub(crate) struct Reviewer {
    pub(crate) keys: PublicKeys,
    /// With these, a signature counts only if it has a time stamp under one of them.
    pub(crate) roots: Option<Roots>,
    /// That time stamp must be earlier than this.
    pub(crate) signed_before: Option<Timestamp>,
}

pub(crate) enum Opened {
    Signed {
        statement: Statement,
        signing: Signing,
    },
    /// The signature or its time stamp does not hold. The message says why, and gives the next step.
    NotSigned(String),
}

/// What is known of a signature that holds.
pub(crate) struct Signing {
    /// The ID of the key.
    pub(super) signer: Digest,
    pub(super) time: SigningTime,
}

pub(super) enum SigningTime {
    Unstamped,
    /// There is a time stamp, and no root to hold it against.
    Unchecked,
    Stamped(Stamped),
}

impl Signer {
    /// Signs a statement. Gives the file's one line of JSON, and the time that was stamped.
    pub(crate) fn seal(&self, statement: &Statement) -> Result<(Vec<u8>, Option<Timestamp>)> {
        let payload = json::canonical(statement)?;
        json::check_shape(&payload)?;
        let signature = self
            .key
            .sign(&pre_authentication_encoding(IN_TOTO, &payload));
        let stamp = self
            .authority
            .as_ref()
            .map(|authority| authority.stamp(&signature));
        let (token, time) = stamp.transpose()?.unzip();
        let mut line = self.form.write(
            &payload,
            (self.key.public().id(), &signature),
            token.as_ref(),
        )?;
        line.push(b'\n');
        limits::ENVELOPE.check(line.len())?;
        Ok((line, time))
    }
}

impl Reviewer {
    /// Reads an envelope. Its payload is parsed only after a signature by one of the keys has held.
    pub(crate) fn open(&self, path: &Path) -> Result<Opened> {
        let sealed = Sealed::load(path)?;
        let envelope = &sealed.envelope;
        let Some(payload) = decode_base64(&envelope.payload) else {
            return Ok(Opened::NotSigned(why_not_signed(path, &self.keys)));
        };
        let signing = match self.signing(&sealed, &payload, path) {
            Ok(signing) => signing,
            Err(why) => return Ok(Opened::NotSigned(why)),
        };
        json::check_shape(&payload).map_err(|error| error.about(path.display()))?;
        let statement: Statement = serde_json::from_slice(&payload).map_err(|error| {
            wrong_file(path, "is signed, but holds no in-toto statement", error)
        })?;
        if envelope.payload_type != IN_TOTO || statement.statement_type != STATEMENT_TYPE {
            let found = format!("{} of {}", statement.statement_type, envelope.payload_type);
            let problem = "is signed, but holds no in-toto Statement v1";
            return Err(wrong_file(path, problem, found));
        }
        Ok(Opened::Signed { statement, signing })
    }

    /// The first signature that one of the keys made, and that has whatever time stamp is asked for.
    fn signing(&self, sealed: &Sealed, payload: &[u8], path: &Path) -> Result<Signing, String> {
        let message = pre_authentication_encoding(&sealed.envelope.payload_type, payload);
        let mut refusal = None;
        for signature in sealed.envelope.decoded_signatures() {
            let Some(key) = self
                .keys
                .usable
                .iter()
                .find(|key| key.verifies(&signature, &message))
            else {
                continue;
            };
            match self.time_of(&signature, sealed) {
                Ok(time) => {
                    return Ok(Signing {
                        signer: key.id(),
                        time,
                    });
                }
                Err(why) => {
                    refusal = Some(format!(
                        "{} has a good signature, but {why}",
                        path.display()
                    ))
                }
            }
        }
        Err(refusal.unwrap_or_else(|| why_not_signed(path, &self.keys)))
    }

    /// The earliest time that a root stands behind. The error ends a sentence, and gives the next step.
    fn time_of(&self, signature: &[u8], sealed: &Sealed) -> Result<SigningTime, String> {
        let Some(roots) = &self.roots else {
            return Ok(if sealed.time_stamps.is_empty() {
                SigningTime::Unstamped
            } else {
                SigningTime::Unchecked
            });
        };
        let results = sealed
            .time_stamps
            .iter()
            .map(|token| token.verify(signature, roots));
        let earliest = results.min_by_key(|result| {
            result
                .as_ref()
                .map_or(Timestamp::MAX, |stamped| stamped.time)
        });
        match (earliest, self.signed_before) {
            (None, _) => Err(
                "no time stamp. It was signed without --timestamp-url, or the stamp was removed."
                    .to_owned(),
            ),
            (Some(Err(why)), _) => Err(format!(
                "its time stamp does not hold: {why}. Check that --timestamp-root is the authority's root."
            )),
            (Some(Ok(stamped)), Some(deadline)) if stamped.time >= deadline => Err(format!(
                "it was stamped at {}, which is not before {deadline}.",
                stamped.time
            )),
            (Some(Ok(stamped)), _) => Ok(SigningTime::Stamped(stamped)),
        }
    }
}

impl Signing {
    /// A sentence on the time stamp, if there is one.
    pub(crate) fn about_time(&self) -> Option<String> {
        match &self.time {
            SigningTime::Unstamped => None,
            SigningTime::Unchecked => Some(
                "It has a time stamp, which was not checked; --timestamp-root would do that."
                    .to_owned(),
            ),
            SigningTime::Stamped(Stamped { time, authority }) => Some(format!(
                "The signature existed at {}, by a good time stamp of {authority}.",
                time.strftime("%Y-%m-%dT%H:%M:%SZ")
            )),
        }
    }
}

/// Whether a file is an envelope that mentions this bundle. Its signature is not checked.
pub(crate) fn names_bundle(envelope: &Path, bundle: Digest) -> bool {
    let payload = Sealed::load(envelope)
        .ok()
        .and_then(|sealed| decode_base64(&sealed.envelope.payload));
    payload.is_some_and(|payload| {
        memchr::memmem::find(&payload, bundle.to_string().as_bytes()).is_some()
    })
}

impl Sealed {
    fn load(path: &Path) -> Result<Self> {
        let in_this_file = |error: Error| error.about(path.display());
        let saved = disk::read(path, limits::ENVELOPE)?;
        let text = saved_text::to_string(&saved).map_err(in_this_file)?;
        json::check_shape(text.as_bytes()).map_err(in_this_file)?;
        let sealed =
            Self::parse(&text).map_err(|error| wrong_file(path, "is no DSSE envelope", error))?;
        let most = sealed
            .envelope
            .signatures
            .len()
            .max(sealed.time_stamps.len());
        limits::SIGNATURES.check(most).map_err(in_this_file)?;
        Ok(sealed)
    }
}

fn wrong_file(path: &Path, problem: &str, detail: impl Display) -> Error {
    let detail = text::shortened(&detail.to_string(), 200);
    Error::new(
        format!("{} {problem}: {detail}", path.display()),
        "Name a file that `distproof attest sign` or `distproof ledger checkpoint` wrote.",
    )
}

fn why_not_signed(path: &Path, keys: &PublicKeys) -> String {
    let ids = keys.usable.iter().map(|key| format!("sha256:{}", key.id()));
    let ids = text::some_of(ids, 5);
    let (tried, check) = match keys.usable.len() {
        1 => (format!("the key {ids}"), "it is the signer's key; if it is"),
        _ => (
            format!("any of the keys {ids}"),
            "one of them is the signer's key; if one is",
        ),
    };
    let mut message = format!("{} has no good signature by {tried}.", path.display());
    if let Some(error) = keys.unusable.first() {
        let others = text::counted(keys.unusable.len(), "other key");
        message += &format!(" {others} could not be tried: {}.", error.cause());
    }
    format!("{message} Check that {check}, the file was altered.")
}
