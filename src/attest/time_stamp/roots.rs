//! The certificates whose time stamps the reviewer believes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use der::{Decode, Encode};
use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_cert::Certificate;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage};

use super::messages::TIME_STAMPING;
use crate::encoding::key_file::{blocks_labelled, refusal};
use crate::messages::error::Result;
use crate::resources::{disk, limits};

#[derive(Default)]
pub(crate) struct Roots(Vec<Certificate>);

impl Roots {
    pub(crate) fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut roots = Self::default();
        for path in paths {
            roots.add(&disk::read(path, limits::KEYRING)?, path)?;
        }
        Ok(roots)
    }

    /// Takes one certificate in DER, or any number in PEM. `path` names the file in errors.
    pub(crate) fn add(&mut self, bytes: &[u8], path: &Path) -> Result<()> {
        let blocks = blocks_labelled(bytes, "CERTIFICATE");
        let encoded = blocks.iter().map(Vec::as_slice).chain([bytes]);
        let before = self.0.len();
        self.0
            .extend(encoded.filter_map(|der| Certificate::from_der(der).ok()));
        if self.0.len() == before {
            return Err(refusal(
                path,
                "holds no certificate in PEM or DER",
                "Name the root certificate that the time-stamping authority publishes.",
            ));
        }
        Ok(())
    }

    pub(super) fn certificates(&self) -> &[Certificate] {
        &self.0
    }

    /// Whether the signer could stamp at that time: it is one of the roots, or a chain through the
    /// other certificates leads to one.
    pub(super) fn vouch_for(
        &self,
        signer: &Certificate,
        others: &[Certificate],
        time: Timestamp,
    ) -> Result<(), String> {
        let purposes = signer
            .tbs_certificate
            .get::<ExtendedKeyUsage>()
            .ok()
            .flatten();
        if !purposes.is_some_and(|(_, purposes)| purposes.0.contains(&TIME_STAMPING)) {
            return Err("its signer's certificate is not for time stamps".to_owned());
        }
        let time = Duration::from_secs(u64::try_from(time.as_second()).unwrap_or_default());
        let was_valid = |certificate: &Certificate| {
            let validity = certificate.tbs_certificate.validity;
            (validity.not_before.to_unix_duration()..=validity.not_after.to_unix_duration())
                .contains(&time)
        };
        if !was_valid(signer) {
            return Err("its signer's certificate was not valid at the stamped time".to_owned());
        }
        if self.0.contains(signer) {
            return Ok(());
        }
        let encode = |certificate: &Certificate| {
            CertificateDer::from(certificate.to_der().unwrap_or_default())
        };
        // webpki takes a root's key on trust, and looks at nothing else of it.
        let roots = self
            .0
            .iter()
            .filter(|root| was_valid(root) && may_certify(root));
        let (roots, others) = (
            Vec::from_iter(roots.map(encode)),
            Vec::from_iter(others.iter().map(encode)),
        );
        let anchors = Vec::from_iter(
            roots
                .iter()
                .filter_map(|root| webpki::anchor_from_trusted_cert(root).ok()),
        );
        // The signer's own purpose was checked above. A certificate between may name none.
        let usage = webpki::KeyUsage::required_if_present(TIME_STAMPING.as_bytes());
        let (signer, time) = (encode(signer), UnixTime::since_unix_epoch(time));
        let path = webpki::EndEntityCert::try_from(&signer).and_then(|signer| {
            signer
                .verify_for_usage(
                    webpki::ALL_VERIFICATION_ALGS,
                    &anchors,
                    &others,
                    time,
                    usage,
                    None,
                    None,
                )
                .map(drop)
        });
        path.map_err(|error| {
            format!("no chain of certificates leads from its signer to a given root that was valid then ({error})")
        })
    }
}

/// The oldest roots have no extensions at all.
fn may_certify(root: &Certificate) -> bool {
    let constraints = root
        .tbs_certificate
        .get::<BasicConstraints>()
        .ok()
        .flatten();
    root.tbs_certificate.extensions.is_none()
        || constraints.is_some_and(|(_, constraints)| constraints.ca)
}
