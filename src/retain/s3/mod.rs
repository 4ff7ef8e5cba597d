//! A bucket of S3, or of a service that speaks its protocol. The crate `rusty-s3` signs the
//! requests, and [`Http`] sends them.

mod address;
mod settings;

use std::path::Path;
use std::time::Duration;

use reqwest::header::{ETAG, HeaderMap};
use reqwest::{Method, StatusCode, Url};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};
use tempfile::TempPath;

pub(crate) use self::address::Address;
use self::settings::Settings;
use super::http::{Answer, Failure, Http, Message, Route};
use super::retry::Turn;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits;
use crate::store::{Bucket, Object, Trouble};

/// Long enough for every retry, and for a clock that is somewhat wrong.
const SIGNATURE_LIFE: Duration = Duration::from_secs(3600);
/// An empty page counts as this many objects, so that an endless listing meets its limit too.
const LEAST_PAGE: usize = 100;

pub(crate) struct S3 {
    address: String,
    /// Without a slash at either end.
    prefix: String,
    bucket: rusty_s3::Bucket,
    /// Without them, requests are anonymous.
    credentials: Option<Credentials>,
    http: Http,
}

impl S3 {
    /// Reads the AWS variables and files. It makes no request.
    pub(crate) fn new(address: &Address, timeout: Duration) -> Result<Self> {
        let Settings {
            endpoint,
            region,
            credentials,
        } = Settings::read()?;
        // A certificate's wildcard does not cover a name with dots.
        let style = if endpoint.is_some() || address.bucket.contains('.') {
            UrlStyle::Path
        } else {
            UrlStyle::VirtualHost
        };
        let endpoint = endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let unusable = |why: &dyn std::fmt::Display| {
            Error::new(
                format!("the endpoint for {address} cannot be used: {why}"),
                "Set AWS_ENDPOINT_URL to an address that begins with https:// or http://, and check AWS_REGION.",
            )
        };
        let endpoint = Url::parse(&format!("{}/", endpoint.trim_end_matches('/')))
            .map_err(|error| unusable(&error))?;
        let route = Route::to(&endpoint);
        let bucket = rusty_s3::Bucket::new(endpoint, style, address.bucket.clone(), region);
        Ok(Self {
            address: address.to_string(),
            prefix: address.prefix.clone(),
            bucket: bucket.map_err(|error| unusable(&error))?,
            credentials,
            http: Http::without_redirects(timeout, route)?.without_pacing(),
        })
    }

    /// The empty key is the prefix itself. A URL would drop the parts `.` and `..`, and so lead to
    /// another object.
    fn full_key(&self, key: &str) -> Result<String, Trouble> {
        if key.split('/').any(|part| matches!(part, "." | "..")) {
            return Err(Trouble(format!(
                "the key {} has a part that is only dots",
                text::shortened(key, 200)
            )));
        }
        let separator = if self.prefix.is_empty() || key.is_empty() {
            ""
        } else {
            "/"
        };
        Ok(format!("{}{separator}{key}", self.prefix))
    }

    /// `None` if the service has no such thing.
    fn send(
        &self,
        method: Method,
        url: &Url,
        body: Option<&Path>,
        most: u64,
    ) -> Result<Option<(TempPath, HeaderMap)>, Trouble> {
        let message = Message {
            method,
            headers: HeaderMap::new(),
            body,
        };
        match self.http.send(url, &message, most, Turn::NextPackage) {
            Ok(Answer::Served(path, headers)) => {
                let path =
                    TempPath::try_from_path(path).map_err(|error| Trouble(error.to_string()))?;
                Ok(Some((path, headers)))
            }
            Ok(Answer::Other(status, headers)) => Err(self.refusal(status, &headers)),
            Err(Failure::NotFound) => Ok(None),
            Err(Failure::Suspended) => Err(Trouble("it does not answer".to_owned())),
            Err(Failure::Other(why)) => Err(Trouble(why)),
        }
    }

    fn refusal(&self, status: StatusCode, headers: &HeaderMap) -> Trouble {
        let region = headers
            .get("x-amz-bucket-region")
            .and_then(|region| region.to_str().ok());
        let advice = match region.filter(|region| *region != self.bucket.region()) {
            Some(region) => format!("set AWS_REGION to {}", text::shortened(region, 40)),
            None if self.credentials.is_none() => {
                "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE".to_owned()
            }
            None => "check what the credentials allow, AWS_REGION and this machine's clock".to_owned(),
        };
        Trouble(format!("it answered {status}; {advice}"))
    }
}

fn no_such_bucket() -> Trouble {
    Trouble("there is no such bucket".to_owned())
}

impl Bucket for S3 {
    fn address(&self) -> &str {
        &self.address
    }

    fn get(&self, key: &str, most: u64) -> Result<Option<TempPath>, Trouble> {
        let key = self.full_key(key)?;
        let url = self
            .bucket
            .get_object(self.credentials.as_ref(), &key)
            .sign(SIGNATURE_LIFE);
        Ok(self
            .send(Method::GET, &url, None, most)?
            .map(|(file, _)| file))
    }

    fn tag(&self, key: &str) -> Result<Option<String>, Trouble> {
        let key = self.full_key(key)?;
        let url = self
            .bucket
            .head_object(self.credentials.as_ref(), &key)
            .sign(SIGNATURE_LIFE);
        let answer = self.send(Method::HEAD, &url, None, 0)?;
        Ok(answer.map(|(_, headers)| {
            let tag = headers.get(ETAG).and_then(|tag| tag.to_str().ok());
            tag.unwrap_or_default().trim_matches('"').to_lowercase()
        }))
    }

    fn put(&self, key: &str, file: &Path) -> Result<(), Trouble> {
        let key = self.full_key(key)?;
        let url = self
            .bucket
            .put_object(self.credentials.as_ref(), &key)
            .sign(SIGNATURE_LIFE);
        let answer = self.send(Method::PUT, &url, Some(file), 0)?;
        answer.map(drop).ok_or_else(no_such_bucket)
    }

    fn list(&self, prefix: &str) -> Result<Vec<Object>, Trouble> {
        let top = if self.prefix.is_empty() {
            String::new()
        } else {
            format!("{}/", self.prefix)
        };
        let (mut objects, mut counted, mut token) = (Vec::new(), 0, None::<String>);
        loop {
            let mut request = self.bucket.list_objects_v2(self.credentials.as_ref());
            request.with_prefix(format!("{top}{prefix}"));
            if let Some(token) = token {
                request.with_continuation_token(token);
            }
            let answer = self.send(
                Method::GET,
                &request.sign(SIGNATURE_LIFE),
                None,
                limits::MANIFEST.most,
            )?;
            let (file, _) = answer.ok_or_else(no_such_bucket)?;
            let page = std::fs::read_to_string(&file).ok();
            let page = page.and_then(|page| ListObjectsV2::parse_response(&page).ok());
            let page = page.ok_or_else(|| {
                Trouble("its answer is no listing of a bucket; check AWS_ENDPOINT_URL".to_owned())
            })?;
            counted += page.contents.len().max(LEAST_PAGE);
            limits::LISTING
                .check(counted)
                .map_err(|error| Trouble(error.cause().to_owned()))?;
            objects.extend(page.contents.into_iter().filter_map(|object| {
                let key = object.key.strip_prefix(&top)?.to_owned();
                Some(Object {
                    key,
                    size: object.size.unwrap_or_default(),
                })
            }));
            token = page.next_continuation_token;
            if token.is_none() {
                return Ok(objects);
            }
        }
    }
}
