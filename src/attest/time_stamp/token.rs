//! Checking a time stamp: what it is about, who signed it, and whether a root stands behind that.

use cms::cert::CertificateChoices;
use cms::content_info::ContentInfo;
use cms::signed_data::{SignedData, SignerInfo};
use der::asn1::{ObjectIdentifier, OctetString};
use der::{Any, Decode, Encode};
use jiff::Timestamp;
use ring::digest;
use rustls::pki_types::CertificateDer;
use x509_cert::Certificate;

use super::Roots;
use super::messages::{
    CONTENT_TYPE, Info, MESSAGE_DIGEST, Response, SHA_256, SHA_384, SHA_512, Status, TST_INFO,
};
use crate::messages::text;
use crate::resources::limits;

/// An authority sends its own certificate, and at most a few above that.
const MOST_CERTIFICATES: usize = 16;

/// A `TimeStampToken` in DER. Nothing in it has been checked.
#[derive(Clone)]
pub(crate) struct Token(pub(crate) Vec<u8>);

/// What a time stamp says, once a root stands behind it.
pub(crate) struct Stamped {
    pub(crate) time: Timestamp,
    /// The subject of the authority's certificate.
    pub(crate) authority: String,
}

/// A token that is about the right bytes, and whose signature one of its certificates made.
pub(super) struct Signed {
    pub(super) info: Info,
    pub(super) time: Timestamp,
    signer: Certificate,
    certificates: Vec<Certificate>,
}

fn malformed(_: der::Error) -> String {
    "it is no time stamp of RFC 3161 in DER".to_owned()
}

/// SHA-1 and MD5 are not among the algorithms.
fn hash(algorithm: ObjectIdentifier, bytes: &[u8]) -> Result<digest::Digest, String> {
    let algorithm = match algorithm {
        SHA_256 => &digest::SHA256,
        SHA_384 => &digest::SHA384,
        SHA_512 => &digest::SHA512,
        other => {
            return Err(format!(
                "it uses the hash {other}, and not SHA-256, SHA-384 or SHA-512"
            ));
        }
    };
    Ok(digest::digest(algorithm, bytes))
}

impl Token {
    /// The token in a `TimeStampResp`. The error says why the authority gave none.
    pub(crate) fn in_response(response: &[u8]) -> Result<Self, String> {
        match Response::from_der(response).map_err(malformed)? {
            Response {
                status: Status { code: 0 | 1, .. },
                token: Some(token),
            } => token.to_der().map(Self).map_err(malformed),
            Response { status, .. } => {
                let words = text::shortened(&status.text.unwrap_or_default().join(" "), 200);
                Err(
                    format!("the authority refused, with status {} {words}", status.code)
                        .trim_end()
                        .to_owned(),
                )
            }
        }
    }

    /// A response that grants this token.
    pub(crate) fn as_response(&self) -> Option<Vec<u8>> {
        let status = Status {
            code: 0,
            text: None,
            failure: None,
        };
        let token = Some(Any::from_der(&self.0).ok()?);
        Response { status, token }.to_der().ok()
    }

    /// The error ends a sentence about the time stamp. No clock is read: certificates are judged at
    /// the stamped time, so the result never changes.
    pub(crate) fn verify(&self, signature: &[u8], roots: &Roots) -> Result<Stamped, String> {
        let signed = self.signed(signature, roots.certificates())?;
        roots.vouch_for(&signed.signer, &signed.certificates, signed.time)?;
        Ok(Stamped {
            time: signed.time,
            authority: text::shortened(&signed.signer.tbs_certificate.subject.to_string(), 200),
        })
    }

    /// `others` are certificates that the token may have left out.
    pub(super) fn signed(
        &self,
        signature: &[u8],
        others: &[Certificate],
    ) -> Result<Signed, String> {
        (limits::TIME_STAMP.check(self.0.len())).map_err(|error| error.cause().to_owned())?;
        let content = ContentInfo::from_der(&self.0).map_err(malformed)?.content;
        let data: SignedData = content.decode_as().map_err(malformed)?;
        let (Some(content), [signer]) = (
            &data.encap_content_info.econtent,
            data.signer_infos.0.as_slice(),
        ) else {
            return Err("it has no content, or not exactly one signature".to_owned());
        };
        let content = content.value();
        let attributes = signed_attributes(signer, content)?;

        let own = data
            .certificates
            .iter()
            .flat_map(|set| set.0.iter())
            .take(MOST_CERTIFICATES);
        let own = own.filter_map(|choice| match choice {
            CertificateChoices::Certificate(certificate) => Some(certificate),
            CertificateChoices::Other(_) => None,
        });
        let certificates = Vec::from_iter(own.chain(others).cloned());
        let made_it = |certificate: &&Certificate| {
            has_signed(certificate, &attributes, signer.signature.as_bytes())
        };
        let signer = certificates.iter().find(made_it).cloned().ok_or(
            "none of its certificates made its signature; it was altered, or uses an algorithm that is not supported",
        )?;

        let info = Info::from_der(content).map_err(malformed)?;
        if hash(info.imprint.algorithm.oid, signature)?.as_ref() != info.imprint.digest.as_bytes() {
            return Err("it is about another signature".to_owned());
        }
        let time = time_in(&info.time).ok_or("its time cannot be read")?;
        Ok(Signed {
            info,
            time,
            signer,
            certificates,
        })
    }
}

/// RFC 5652, 5.4: the signature covers these bytes, and they name the content's type and hash.
fn signed_attributes(signer: &SignerInfo, content: &[u8]) -> Result<Vec<u8>, String> {
    let attributes = signer
        .signed_attrs
        .as_ref()
        .ok_or("it has no signed attributes")?;
    let value = |oid: ObjectIdentifier| {
        attributes
            .iter()
            .find(|attribute| attribute.oid == oid)?
            .values
            .get(0)
    };
    let content_type =
        value(CONTENT_TYPE).and_then(|value| value.decode_as::<ObjectIdentifier>().ok());
    let digest = value(MESSAGE_DIGEST).and_then(|value| value.decode_as::<OctetString>().ok());
    let found = hash(signer.digest_alg.oid, content)?;
    if content_type != Some(TST_INFO)
        || digest.is_none_or(|digest| digest.as_bytes() != found.as_ref())
    {
        return Err("it was altered: its content is not what was signed".to_owned());
    }
    attributes.to_der().map_err(malformed)
}

/// Every algorithm that is tried is sound, so it does not matter which one the token names.
fn has_signed(certificate: &Certificate, message: &[u8], signature: &[u8]) -> bool {
    let certificate = CertificateDer::from(certificate.to_der().unwrap_or_default());
    webpki::EndEntityCert::try_from(&certificate).is_ok_and(|certificate| {
        let mut algorithms = webpki::ALL_VERIFICATION_ALGS.iter();
        algorithms.any(|algorithm| {
            certificate
                .verify_signature(*algorithm, message, signature)
                .is_ok()
        })
    })
}

/// `YYYYMMDDhhmmss[.s...]Z`.
fn time_in(time: &Any) -> Option<Timestamp> {
    let (date, rest) = str::from_utf8(time.value()).ok()?.split_at_checked(8)?;
    format!("{date}T{rest}").parse().ok()
}
