//! Asking an authority for a time stamp, over HTTP. It learns only a hash of the signature.

use std::fs;
use std::time::Duration;

use der::asn1::OctetString;
use der::{Any, Decode, Encode};
use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Url};
use x509_cert::spki::AlgorithmIdentifierOwned;

use super::Token;
use super::messages::{Imprint, Request, SHA_256};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits;
use crate::retain::http::{Answer, Failure, Http, Message, Route, host_of};
use crate::retain::retry::Turn;

const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Authority {
    url: Url,
    http: Http,
}

impl Authority {
    /// It makes no request.
    pub(crate) fn at(address: &str) -> Result<Self> {
        let url = Url::parse(address.trim()).ok();
        let url = url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                Error::new(
                    format!(
                        "{} is not the address of a time-stamping authority",
                        text::without_credentials(address)
                    ),
                    "Give one that begins with https:// or http://.",
                )
            })?;
        let route = Route::to(&url);
        let http = Http::without_redirects(TIMEOUT, route)?;
        Ok(Self { url, http })
    }

    /// The token and its time. All is checked but whether a root stands behind it.
    pub(crate) fn stamp(&self, signature: &[u8]) -> Result<(Token, Timestamp)> {
        let nonce = fastrand::u64(..);
        let stamped = self.ask(signature, nonce).and_then(|response| {
            let token = Token::in_response(&response)?;
            let signed = token.signed(signature, &[])?;
            let echo = signed
                .info
                .nonce
                .and_then(|echo| u64::from_der(&echo.to_der().ok()?).ok());
            if echo != Some(nonce) {
                return Err("it answers another request".to_owned());
            }
            Ok((token, signed.time))
        });
        stamped.map_err(|why| {
            Error::new(
                format!("{} gave no usable time stamp: {why}", host_of(&self.url)),
                "Nothing was written. Check --timestamp-url, or try again later.",
            )
        })
    }

    fn ask(&self, signature: &[u8], nonce: u64) -> Result<Vec<u8>, String> {
        let local = |error: std::io::Error| error.to_string();
        let body = tempfile::NamedTempFile::new().map_err(local)?;
        fs::write(
            &body,
            request(signature, nonce).map_err(|error| error.to_string())?,
        )
        .map_err(local)?;
        let message = Message {
            method: Method::POST,
            headers: HeaderMap::from_iter([(
                CONTENT_TYPE,
                HeaderValue::from_static("application/timestamp-query"),
            )]),
            body: Some(body.path()),
        };
        match self.http.send(
            &self.url,
            &message,
            limits::TIME_STAMP.most,
            Turn::NextPackage,
        ) {
            Ok(Answer::Served(path, _)) => fs::read(path).map_err(local),
            Ok(Answer::Other(status, _)) => Err(format!("it answered {status}")),
            Err(Failure::NotFound) => Err("it has nothing at that path".to_owned()),
            Err(Failure::Suspended) => Err("it does not answer".to_owned()),
            Err(Failure::Other(why)) => Err(why),
        }
    }
}

fn request(signature: &[u8], nonce: u64) -> der::Result<Vec<u8>> {
    let imprint = Imprint {
        algorithm: AlgorithmIdentifierOwned {
            oid: SHA_256,
            parameters: Some(Any::null()),
        },
        digest: OctetString::new(*Digest::of(signature).bytes())?,
    };
    Request {
        version: 1,
        imprint,
        nonce,
        wants_certificate: true,
    }
    .to_der()
}
