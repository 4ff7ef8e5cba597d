//! `s3://BUCKET/PREFIX`.

use std::fmt;

use crate::messages::error::{Error, Result};
use crate::messages::text;

const SCHEME: &str = "s3://";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Address {
    pub(super) bucket: String,
    /// Without a slash at either end.
    pub(super) prefix: String,
}

impl Address {
    /// `None` for what is meant as a path. Any other scheme is an error, so that it does not become
    /// the name of a folder.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>> {
        let Some((scheme, rest)) = text
            .trim()
            .split_once("://")
            .filter(|(scheme, _)| !scheme.contains('/'))
        else {
            return Ok(None);
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let prefix = prefix.trim_matches('/');
        let is_a_name = bucket.starts_with(|first: char| first.is_ascii_alphanumeric())
            && bucket
                .chars()
                .all(|next| next.is_ascii_alphanumeric() || "-._".contains(next));
        let has_dots = prefix.split('/').any(|part| matches!(part, "." | ".."));
        if !scheme.eq_ignore_ascii_case("s3") || !is_a_name || has_dots {
            return Err(Error::new(
                format!(
                    "{} is neither a path nor the address of a bucket",
                    text::without_credentials(text)
                ),
                "Write s3://BUCKET/PREFIX. The service's address goes into AWS_ENDPOINT_URL.",
            ));
        }
        Ok(Some(Self {
            bucket: bucket.to_owned(),
            prefix: prefix.to_owned(),
        }))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.prefix.is_empty() { "" } else { "/" };
        write!(f, "{SCHEME}{}{separator}{}", self.bucket, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_spelling_and_a_path_is_none() {
        let parse = |text| Address::parse(text).map(|address| address.map(|it| it.to_string()));
        for text in ["s3://team/a/b", " S3://team/a/b/ ", "s3://team//a/b//"] {
            assert_eq!(parse(text).unwrap().unwrap(), "s3://team/a/b");
        }
        assert_eq!(parse("s3://team/").unwrap().unwrap(), "s3://team");
        assert_eq!(parse("./s3://team").unwrap(), None);
        for text in [
            "s3://",
            "gs://team",
            "s3://key:secret@team",
            "s3://team/../other",
            "s3://host:9000/team",
        ] {
            assert!(
                !parse(text).unwrap_err().to_string().contains("secret"),
                "{text}"
            );
        }
    }
}
