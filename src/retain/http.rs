//! Downloading, politely and within bounds. No address leaves this file with more than its host:
//! a user name, a password, a path or a query can be a credential.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reqwest::blocking::{Client, Response};
use reqwest::{StatusCode, Url};
use tempfile::TempDir;

use crate::chain::deb::date;
use crate::digest::CHUNK;
use crate::error::{During, Error, Result};

const ATTEMPTS: u32 = 4;
const AT_ONCE: usize = 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A server that sends less than this, on average, is given up on.
const LEAST_BYTES_PER_SECOND: u64 = 4 << 10;

pub(super) struct Http {
    client: Client,
    timeout: Duration,
    downloads: TempDir,
    under_way: (Mutex<usize>, Condvar),
    /// Servers that failed every attempt at something, and are not asked again.
    given_up: Mutex<HashSet<String>>,
}

#[derive(Debug)]
pub(super) enum Failure {
    NotFound,
    Other(String),
}

/// A failure, with the pause after which it is worth another attempt.
struct Setback(Failure, Option<Duration>);

pub(super) fn host_of(url: &Url) -> String {
    if url.has_host() { url.origin().ascii_serialization() } else { url.to_string() }
}

/// The address of a path below `base`; `None` if the path would lead elsewhere.
pub(super) fn below(base: &Url, path: &str) -> Option<Url> {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let mut url = base.clone();
    url.path_segments_mut().ok()?.pop_if_empty().extend(&parts);
    (!parts.contains(&"..")).then_some(url)
}

impl Http {
    /// `timeout` is how long a server may stay silent.
    pub(super) fn new(timeout: Duration) -> Result<Self> {
        // ring lacks post-quantum key exchange, and builds far faster than aws-lc. Integrity rests on
        // the signatures, not on TLS. Installing fails only if a provider is there, and that one serves.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = || {
            Client::builder()
                .user_agent(concat!("distproof/", env!("CARGO_PKG_VERSION")))
                .timeout(timeout)
                .referer(false)
        };
        // An image without CA certificates can still use http and file mirrors.
        let client = builder().build().or_else(|_| builder().tls_certs_only([]).build());
        let client = client.map_err(|error| {
            Error::new(format!("cannot set up HTTP: {error}"), "Check the proxy variables.")
        })?;
        let downloads = tempfile::tempdir().during("write in", &std::env::temp_dir())?;
        Ok(Self { client, timeout, downloads, under_way: Default::default(), given_up: Mutex::default() })
    }

    /// Gives a local file with what the address serves. Reading stops just past `most` bytes, so
    /// that the caller's check of the size fails.
    pub(super) fn get(&self, url: &Url, most: u64) -> Result<PathBuf, Failure> {
        if url.scheme() == "file" {
            return url.to_file_path().ok().filter(|path| path.is_file()).ok_or(Failure::NotFound);
        }
        let (count, freed) = &self.under_way;
        let lock = || count.lock().unwrap_or_else(PoisonError::into_inner);
        *freed.wait_while(lock(), |count| *count >= AT_ONCE).unwrap_or_else(PoisonError::into_inner) += 1;
        let result = self.with_retries(url, most);
        *lock() -= 1;
        freed.notify_one();
        result
    }

    fn with_retries(&self, url: &Url, most: u64) -> Result<PathBuf, Failure> {
        let given_up = || self.given_up.lock().unwrap_or_else(PoisonError::into_inner);
        let mut attempt = 0;
        while !given_up().contains(&host_of(url)) {
            attempt += 1;
            match self.attempt(url, most) {
                Ok(path) => return Ok(path),
                Err(Setback(failure, None)) => return Err(failure),
                Err(Setback(failure, _)) if attempt == ATTEMPTS => {
                    given_up().insert(host_of(url));
                    return Err(failure);
                }
                Err(Setback(_, Some(asked))) => {
                    let jitter = Duration::from_millis(fastrand::u64(..250));
                    std::thread::sleep(
                        asked.max(Duration::from_millis(100 << attempt)).min(LONGEST_PAUSE) + jitter,
                    );
                }
            }
        }
        Err(Failure::Other("it keeps failing, and is not asked again".to_owned()))
    }

    fn attempt(&self, url: &Url, most: u64) -> Result<PathBuf, Setback> {
        let response = self.client.get(url.clone()).send().map_err(|error| {
            let pause = (!error.is_redirect() && !error.is_builder()).then_some(Duration::ZERO);
            Setback(Failure::Other(root_cause(&error.without_url())), pause)
        })?;
        let refusal = || Failure::Other(format!("it answered {}", response.status()));
        match response.status().as_u16() {
            200 => self.save(response, most),
            404 | 410 => Err(Setback(Failure::NotFound, None)),
            408 | 429 | 500 | 502 | 503 | 504 => {
                Err(Setback(refusal(), Some(retry_after(&response).unwrap_or_default())))
            }
            _ if response.status() == StatusCode::UNAUTHORIZED => Err(Setback(
                Failure::Other("it answered 401; check the user and password in the address".to_owned()),
                None,
            )),
            _ => Err(Setback(refusal(), None)),
        }
    }

    fn save(&self, response: Response, most: u64) -> Result<PathBuf, Setback> {
        let local = |error: io::Error| {
            Setback(Failure::Other(format!("the download cannot be saved: {error}")), None)
        };
        let remote = |why: &str| Setback(Failure::Other(why.to_owned()), Some(Duration::ZERO));
        let mut file = tempfile::NamedTempFile::new_in(self.downloads.path()).map_err(local)?;
        let (mut body, mut buffer) = (response.take(most.saturating_add(1)), vec![0; CHUNK]);
        let (started, mut received) = (Instant::now(), 0);
        loop {
            let length = body.read(&mut buffer).map_err(|_| remote("the download broke off or stalled"))?;
            if length == 0 {
                return file.into_temp_path().keep().map_err(|error| local(error.error));
            }
            file.write_all(&buffer[..length]).map_err(local)?;
            received += length as u64;
            if started.elapsed() > self.timeout + Duration::from_secs(received / LEAST_BYTES_PER_SECOND) {
                return Err(remote("the download is too slow"));
            }
        }
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

/// RFC 9110, 10.2.3: seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(reqwest::header::RETRY_AFTER)?.to_str().ok()?.trim();
    value
        .parse()
        .map(Duration::from_secs)
        .ok()
        .or_else(|| Timestamp::now().duration_until(date::parse(value)?).try_into().ok())
}
