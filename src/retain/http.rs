//! Downloading, politely and within bounds. No address leaves this file with more than its host:
//! a user name, a password, a path or a query can be a credential.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode, Url};
use tempfile::TempDir;

use super::retry::{History, Trouble, Turn};
use crate::encoding::digest::CHUNK;
use crate::messages::error::{During, Error, Result};

const AT_ONCE: usize = 2;
/// A server that sends less than this, on average, is given up on.
const LEAST_BYTES_PER_SECOND: u64 = 4 << 10;
/// An upload's progress cannot be seen, so its whole time is bounded by this.
const LEAST_BYTES_SENT_PER_SECOND: u64 = 256 << 10;

/// What package managers escape in a path, beyond what any URL must: S3 reads a plus as a space.
const ESCAPED_IN_PATHS: &AsciiSet = &CONTROLS.add(b'+').add(b'~').add(b' ');
/// In a file's name, these have no special meaning either.
const ESCAPED_IN_NAMES: &AsciiSet = &ESCAPED_IN_PATHS.add(b'%').add(b'\\');

pub(crate) struct Http {
    client: Client,
    timeout: Duration,
    downloads: TempDir,
    at_once: usize,
    under_way: (Mutex<usize>, Condvar),
    /// By [`host_of`].
    histories: Mutex<HashMap<String, History>>,
}

#[derive(Debug)]
pub(crate) enum Failure {
    NotFound,
    /// The server was not asked, since an earlier request failed for good and has said why.
    Suspended,
    Other(String),
}

/// What is sent to an address.
pub(crate) struct Message<'a> {
    pub(crate) method: Method,
    pub(crate) headers: HeaderMap,
    /// The file that holds the body.
    pub(crate) body: Option<&'a Path>,
}

/// What a server said, if that is neither "not found" nor a failure that may pass.
pub(crate) enum Answer {
    /// A local file with the body.
    Served(PathBuf, HeaderMap),
    Other(StatusCode, HeaderMap),
}

/// Whether the proxy variables apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    AnyProxy,
    Direct,
}

impl Route {
    /// For a service that the user has named. A proxy could not reach one on this machine.
    pub(crate) fn to(service: &Url) -> Self {
        if is_loopback(service) {
            Self::Direct
        } else {
            Self::AnyProxy
        }
    }
}

/// Why one attempt failed.
enum Setback {
    /// Another attempt would end the same way.
    Final(Failure),
    Passing {
        trouble: Trouble,
        why: String,
        retry_after: Duration,
    },
}

impl Setback {
    fn passing(trouble: Trouble, why: String) -> Self {
        Self::Passing {
            trouble,
            why,
            retry_after: Duration::ZERO,
        }
    }
}

pub(crate) fn host_of(url: &Url) -> String {
    if url.has_host() {
        url.origin().ascii_serialization()
    } else {
        url.to_string()
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// The address of a path below `base`; `None` if the path would lead elsewhere.
pub(crate) fn below(base: &Url, path: &str) -> Option<Url> {
    let parts: Vec<&str> = path
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    let mut escaped =
        utf8_percent_encode(base.path().trim_end_matches('/'), ESCAPED_IN_PATHS).to_string();
    for part in &parts {
        escaped.push('/');
        escaped.extend(utf8_percent_encode(part, ESCAPED_IN_NAMES));
    }
    let mut url = base.clone();
    url.set_path(&escaped);
    (!parts.contains(&"..")).then_some(url)
}

impl Http {
    /// `timeout` is how long a server may stay silent.
    pub(crate) fn new(timeout: Duration) -> Result<Self> {
        Self::with(timeout, |builder| builder)
    }

    /// For a caller that sends credentials, and so decides itself where a redirect may lead.
    pub(crate) fn without_redirects(timeout: Duration, route: Route) -> Result<Self> {
        Self::with(timeout, |builder| {
            let builder = builder.redirect(reqwest::redirect::Policy::none());
            match route {
                Route::AnyProxy => builder,
                Route::Direct => builder.no_proxy(),
            }
        })
    }

    /// For a service of the user's own, which need not be spared as a public mirror is.
    pub(crate) fn without_pacing(self) -> Self {
        Self {
            at_once: usize::MAX,
            ..self
        }
    }

    fn with(timeout: Duration, adjust: impl Fn(ClientBuilder) -> ClientBuilder) -> Result<Self> {
        // ring lacks post-quantum key exchange, and builds far faster than aws-lc. Integrity rests
        // on the signatures, not on TLS. Installing fails only if a provider is there, and that one
        // serves.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = || {
            adjust(Client::builder())
                .user_agent(concat!("distproof/", env!("CARGO_PKG_VERSION")))
                .timeout(timeout)
                .referer(false)
        };
        // An image without CA certificates can still use http and file mirrors.
        let client = builder()
            .build()
            .or_else(|_| builder().tls_certs_only([]).build());
        let client = client.map_err(|error| {
            Error::new(
                format!("cannot set up HTTP: {error}"),
                "Check the proxy variables.",
            )
        })?;
        let downloads = tempfile::tempdir().during("write in", &std::env::temp_dir())?;
        Ok(Self {
            client,
            timeout,
            downloads,
            at_once: AT_ONCE,
            under_way: Default::default(),
            histories: Mutex::default(),
        })
    }

    /// Gives a local file with what the address serves. Reading stops just past `most` bytes, so
    /// that the caller's check of the size fails.
    pub(crate) fn get(&self, url: &Url, most: u64, turn: Turn) -> Result<PathBuf, Failure> {
        if url.scheme() == "file" {
            return url
                .to_file_path()
                .ok()
                .filter(|path| path.is_file())
                .ok_or(Failure::NotFound);
        }
        match self.ask(url, &HeaderMap::new(), most, turn)? {
            Answer::Served(path, _) => Ok(path),
            Answer::Other(StatusCode::UNAUTHORIZED, _) => Err(Failure::Other(
                "it answered 401; check the user and password in the address".to_owned(),
            )),
            Answer::Other(status, _) => Err(Failure::Other(format!("it answered {status}"))),
        }
    }

    /// As [`Self::get`], with headers, and for a caller that acts on other answers too.
    pub(crate) fn ask(
        &self,
        url: &Url,
        headers: &HeaderMap,
        most: u64,
        turn: Turn,
    ) -> Result<Answer, Failure> {
        let message = Message {
            method: Method::GET,
            headers: headers.clone(),
            body: None,
        };
        self.send(url, &message, most, turn)
    }

    /// As [`Self::ask`], with any method. The message may be sent more than once.
    pub(crate) fn send(
        &self,
        url: &Url,
        message: &Message<'_>,
        most: u64,
        turn: Turn,
    ) -> Result<Answer, Failure> {
        let (count, freed) = &self.under_way;
        let lock = || count.lock().unwrap_or_else(PoisonError::into_inner);
        *freed
            .wait_while(lock(), |count| *count >= self.at_once)
            .unwrap_or_else(PoisonError::into_inner) += 1;
        let result = self.with_retries(url, message, most, turn);
        *lock() -= 1;
        freed.notify_one();
        result
    }

    /// Lets a server that has failed be asked again.
    pub(crate) fn next_package(&self, url: &Url) {
        self.with_history(url, History::next_package);
    }

    fn with_history<T>(&self, url: &Url, change: impl FnOnce(&mut History) -> T) -> T {
        change(
            self.histories
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(host_of(url))
                .or_default(),
        )
    }

    fn with_retries(
        &self,
        url: &Url,
        message: &Message<'_>,
        most: u64,
        turn: Turn,
    ) -> Result<Answer, Failure> {
        let mut backoff = self
            .with_history(url, |history| history.begin_request(turn))
            .ok_or(Failure::Suspended)?;
        let answer = loop {
            match self.attempt(url, message, most) {
                Ok(answer) => break Ok(answer),
                Err(Setback::Final(failure)) => break Err(failure),
                Err(Setback::Passing {
                    trouble,
                    why,
                    retry_after,
                }) => {
                    let Some(pause) = backoff.after(trouble, retry_after) else {
                        self.with_history(url, |history| history.failed(trouble));
                        return Err(Failure::Other(why));
                    };
                    let jitter = Duration::from_millis(fastrand::u64(..250));
                    std::thread::sleep(pause + jitter);
                }
            }
        };
        self.with_history(url, History::answered);
        answer
    }

    fn attempt(&self, url: &Url, message: &Message<'_>, most: u64) -> Result<Answer, Setback> {
        let request = self.client.request(message.method.clone(), url.clone());
        let mut request = request.headers(message.headers.clone());
        if let Some(path) = message.body {
            let unreadable = |error: io::Error| Setback::Final(Failure::Other(error.to_string()));
            let body = std::fs::File::open(path).map_err(unreadable)?;
            let sending = body.metadata().map_err(unreadable)?.len() / LEAST_BYTES_SENT_PER_SECOND;
            request = request
                .body(body)
                .timeout(self.timeout + Duration::from_secs(sending));
        }
        let response = request.send().map_err(|error| {
            let is_final = error.is_redirect() || error.is_builder();
            let why = root_cause(&error.without_url());
            if is_final {
                Setback::Final(Failure::Other(why))
            } else {
                Setback::passing(Trouble::Unreachable, why)
            }
        })?;
        let why = format!("it answered {}", response.status());
        let retry_after = retry_after(&response).unwrap_or_default();
        let (status, headers) = (response.status(), response.headers().clone());
        Err(match status.as_u16() {
            200 => return Ok(Answer::Served(self.save(response, most)?, headers)),
            404 | 410 => Setback::Final(Failure::NotFound),
            429 | 503 => Setback::Passing {
                trouble: Trouble::Busy,
                why,
                retry_after,
            },
            408 | 500 | 502 | 504 => Setback::Passing {
                trouble: Trouble::Faulty,
                why,
                retry_after,
            },
            _ => return Ok(Answer::Other(status, headers)),
        })
    }

    fn save(&self, response: Response, most: u64) -> Result<PathBuf, Setback> {
        let local = |error: io::Error| {
            Setback::Final(Failure::Other(format!(
                "the download cannot be saved: {error}"
            )))
        };
        let remote = |why: &str| Setback::passing(Trouble::Faulty, why.to_owned());
        let mut file = tempfile::NamedTempFile::new_in(self.downloads.path()).map_err(local)?;
        let (mut body, mut buffer) = (response.take(most.saturating_add(1)), vec![0; CHUNK]);
        let (started, mut received) = (Instant::now(), 0);
        loop {
            let length = body
                .read(&mut buffer)
                .map_err(|_| remote("the download broke off or stalled"))?;
            if length == 0 {
                return file
                    .into_temp_path()
                    .keep()
                    .map_err(|error| local(error.error));
            }
            file.write_all(&buffer[..length]).map_err(local)?;
            received += length as u64;
            if started.elapsed()
                > self.timeout + Duration::from_secs(received / LEAST_BYTES_PER_SECOND)
            {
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
    let value = response
        .headers()
        .get(reqwest::header::RETRY_AFTER)?
        .to_str()
        .ok()?
        .trim();
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        httpdate::parse_http_date(value)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_escaped_once_and_stays_below_its_base() {
        let base = Url::parse("http://localhost/c++/~me/a%20b/").unwrap();
        let path = |name| below(&base, name).map(|url| url.path().to_owned());
        assert_eq!(
            path("./g++_1%3a2~b c?#.deb").unwrap(),
            "/c%2B%2B/%7Eme/a%20b/g%2B%2B_1%253a2%7Eb%20c%3F%23.deb"
        );
        assert_eq!(
            path("%2e%2e/..\\x").unwrap(),
            "/c%2B%2B/%7Eme/a%20b/%252e%252e/..%5Cx"
        );
        assert_eq!(path("pool/../../x"), None);
    }
}
