//! Asking one registry: its login, its redirects, and where plain HTTP is allowed.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue, LOCATION, WWW_AUTHENTICATE};
use serde::Deserialize;

use super::challenge::Challenge;
use super::credentials::Login;
use crate::collect::image::reference::{DOCKER_HUB, Repository};
use crate::messages::error::{Error, Result};
use crate::resources::{disk, limits};
use crate::retain::http::{Answer, Failure, Http, Route, host_of, is_loopback};
use crate::retain::retry::Turn;

const MOST_REDIRECTS: usize = 10;

pub(super) struct Session {
    host: String,
    name: String,
    /// `/v2/NAME/` at the registry.
    base: Mutex<Url>,
    /// The value of the `Authorization` header, once the registry has asked for one.
    authorization: Mutex<Option<String>>,
    remote: Http,
    /// No proxy may see plain HTTP, or stand in for this machine.
    loopback: Http,
}

/// How a request ended, after any redirects.
enum Ending {
    Served(PathBuf, HeaderMap),
    NotFound,
    /// With the challenge, if the server that was first asked made one.
    Refused(Option<Challenge>),
    /// What a server that speaks TLS says to plain HTTP.
    BadRequest,
}

impl Session {
    pub(super) fn new(repository: &Repository, timeout: Duration) -> Result<Self> {
        let Repository { host, name } = repository;
        let address = match host.as_str() {
            DOCKER_HUB => "registry-1.docker.io",
            other => other,
        };
        let with_scheme = |scheme: &str| {
            Url::parse(&format!("{scheme}://{address}/v2/{name}/")).map_err(|error| {
                Error::new(
                    format!("{host} is not a valid host: {error}"),
                    "Write docker://HOST/NAME:TAG.",
                )
            })
        };
        let mut base = with_scheme("https")?;
        if is_loopback(&base) {
            base = with_scheme("http")?;
        }
        Ok(Self {
            host: host.clone(),
            name: name.clone(),
            base: Mutex::new(base),
            authorization: Mutex::default(),
            remote: Http::without_redirects(timeout, Route::AnyProxy)?,
            loopback: Http::without_redirects(timeout, Route::Direct)?,
        })
    }

    /// Downloads `/v2/NAME/PATH`. `None` if the registry has no such thing.
    pub(super) fn get(
        &self,
        path: &str,
        accept: &str,
        most: u64,
    ) -> Result<Option<(PathBuf, HeaderMap)>> {
        let mut has_logged_in = false;
        loop {
            let mut url = locked(&self.base).clone();
            url.set_path(&format!("{}{path}", url.path()));
            let authorization = locked(&self.authorization).clone();
            match self.follow(&url, accept, authorization, most)? {
                Ending::Served(file, headers) => return Ok(Some((file, headers))),
                Ending::NotFound => return Ok(None),
                // A token can expire during a long pull, so each request may log in once.
                Ending::Refused(Some(challenge)) if !has_logged_in => {
                    *locked(&self.authorization) = Some(self.answer(&challenge)?);
                    has_logged_in = true;
                }
                Ending::Refused(_) => return Err(Login::for_host(&self.host)?.refused(&self.host)),
                Ending::BadRequest
                    if url.scheme() == "http" && locked(&self.base).set_scheme("https").is_ok() => {
                }
                Ending::BadRequest => return Err(failed(&url, "it answered 400 Bad Request")),
            }
        }
    }

    /// Gives the value for `Authorization`. Even an anonymous client needs a token.
    fn answer(&self, challenge: &Challenge) -> Result<String> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let login = Login::for_host(&self.host)?;
        let Challenge::Bearer { realm, service } = challenge else {
            return login.basic().ok_or_else(|| login.refused(&self.host));
        };
        let registry = locked(&self.base).clone();
        let mut url =
            Url::parse(realm).map_err(|_| failed(&registry, "it names no valid token service"))?;
        url.query_pairs_mut()
            .extend_pairs(service.iter().map(|service| ("service", service)))
            .append_pair("scope", &format!("repository:{}:pull", self.name));
        let limit = limits::IMAGE_DOCUMENT;
        let file = match self.follow(&url, "application/json", login.basic(), limit.most)? {
            Ending::Served(file, _) => file,
            Ending::Refused(_) => return Err(login.refused(&self.host)),
            Ending::NotFound | Ending::BadRequest => return Err(failed(&url, "it gave no token")),
        };
        let grant = disk::read(&file, limit);
        // The folder of downloads is removed later in any case.
        let _ = std::fs::remove_file(&file);
        let grant: Option<Grant> = serde_json::from_slice(&grant?).ok();
        let token = grant
            .into_iter()
            .flat_map(|grant| [grant.token, grant.access_token])
            .flatten()
            .find(|token| !token.is_empty());
        let token = token.ok_or_else(|| failed(&url, "it gave no token"))?;
        Ok(format!("Bearer {token}"))
    }

    /// The credential goes no further once a redirect has led to another origin.
    fn follow(
        &self,
        first: &Url,
        accept: &str,
        mut authorization: Option<String>,
        most: u64,
    ) -> Result<Ending> {
        let (mut url, mut has_left) = (first.clone(), false);
        for _ in 0..=MOST_REDIRECTS {
            has_left |= url.origin() != first.origin();
            authorization = authorization.filter(|_| !has_left);
            let headers = headers(accept, authorization.as_deref())
                .ok_or_else(|| failed(first, "its token cannot be sent in a header"))?;
            let (status, headers) =
                match self
                    .client_for(&url)?
                    .ask(&url, &headers, most, Turn::SamePackage)
                {
                    Ok(Answer::Served(file, headers)) => return Ok(Ending::Served(file, headers)),
                    Ok(Answer::Other(status, headers)) => (status, headers),
                    Err(Failure::NotFound) => return Ok(Ending::NotFound),
                    Err(Failure::Suspended) => return Err(failed(&url, "it keeps failing")),
                    Err(Failure::Other(why)) => return Err(failed(&url, &why)),
                };
            match status.as_u16() {
                301 | 302 | 303 | 307 | 308 => {
                    let location = headers.get(LOCATION).and_then(|value| value.to_str().ok());
                    let next = location.and_then(|location| url.join(location).ok());
                    url = next.ok_or_else(|| failed(&url, "it redirects to no valid address"))?;
                }
                401 | 403 if !has_left => {
                    let values = headers.get_all(WWW_AUTHENTICATE).iter();
                    let values: Vec<&str> =
                        values.filter_map(|value| value.to_str().ok()).collect();
                    return Ok(Ending::Refused(Challenge::parse(&values.join(","))));
                }
                400 if !has_left => return Ok(Ending::BadRequest),
                _ => return Err(failed(&url, &format!("it answered {status}"))),
            }
        }
        Err(failed(first, "it redirects too often"))
    }

    fn client_for(&self, url: &Url) -> Result<&Http> {
        let registry = locked(&self.base).clone();
        match route(&registry, url) {
            Some(Route::Direct) => Ok(&self.loopback),
            Some(Route::AnyProxy) => Ok(&self.remote),
            None => Err(Error::new(
                format!(
                    "{} sends the pull on to {}, which is refused",
                    self.host,
                    if url.has_host() {
                        host_of(url)
                    } else {
                        format!("a {} address", url.scheme())
                    }
                ),
                "A registry must use HTTPS throughout. Only one on this machine may use plain \
                 HTTP, or lead to this machine.",
            )),
        }
    }
}

/// `None` if a pull from this registry may not ask that address.
fn route(registry: &Url, url: &Url) -> Option<Route> {
    match (url.scheme(), is_loopback(url)) {
        ("http" | "https", true) if is_loopback(registry) => Some(Route::Direct),
        ("https", false) => Some(Route::AnyProxy),
        _ => None,
    }
}

fn headers(accept: &str, authorization: Option<&str>) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(ACCEPT, HeaderValue::from_str(accept).ok()?);
    if let Some(authorization) = authorization {
        let mut value = HeaderValue::from_str(authorization).ok()?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }
    Some(headers)
}

fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn failed(url: &Url, why: &str) -> Error {
    Error::new(
        format!("cannot pull from {}: {why}", host_of(url)),
        "Check the host, the network and the proxy variables, then try again.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_stays_between_programs_of_this_machine() {
        let (local, remote) = ("http://127.0.0.1:5000", "https://registry.test");
        for (registry, address, expected) in [
            (local, "http://localhost:1/x", Some(Route::Direct)),
            (local, "http://[::1]/x", Some(Route::Direct)),
            (local, "https://store.test/x", Some(Route::AnyProxy)),
            (local, "http://store.test/x", None),
            (local, "http://localhost.test/x", None),
            (local, "file:///x", None),
            (remote, "https://store.test/x", Some(Route::AnyProxy)),
            (remote, "http://registry.test/x", None),
            (remote, "http://127.0.0.1/x", None),
            (remote, "https://localhost/x", None),
        ] {
            let [registry, url] = [registry, address].map(|text| Url::parse(text).unwrap());
            assert_eq!(route(&registry, &url), expected, "{address}");
        }
    }
}
