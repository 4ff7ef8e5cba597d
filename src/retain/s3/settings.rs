//! The endpoint, the region and the credentials, from where AWS's own tools take them.
//!
//! Only variables and files are read. No metadata service is asked, and no program is started.

use std::env;
use std::path::PathBuf;

use ini::{Ini, Properties};
use rusty_s3::Credentials;

use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};
use crate::resources::{disk, limits};

pub(super) struct Settings {
    /// Absent for AWS itself.
    pub(super) endpoint: Option<String>,
    pub(super) region: String,
    pub(super) credentials: Option<Credentials>,
}

fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// One section of the file that a variable names, or else of the file `name` in `~/.aws`.
fn section(variable_name: &str, name: &str, heading: &str) -> Result<Option<Properties>> {
    let usual = || Some(env::home_dir()?.join(".aws").join(name));
    let path = variable(variable_name).map(PathBuf::from).or_else(usual);
    let Some(path) = path.filter(|path| path.exists()) else {
        return Ok(None);
    };
    let text = saved_text::to_string(&disk::read(&path, limits::POLICY)?)?;
    // The parser's own message could quote a secret.
    let file = Ini::load_from_str_noescape(&text).map_err(|error| {
        Error::new(
            format!(
                "{} cannot be read as an INI file, at line {}",
                path.display(),
                error.line
            ),
            "Correct it, or set the AWS variables.",
        )
    })?;
    Ok(file.section(Some(heading)).cloned())
}

/// `value` is asked for each setting by its name in the files.
fn credentials(value: impl Fn(&str) -> Option<String>) -> Result<Option<Credentials>> {
    match (
        value("aws_access_key_id"),
        value("aws_secret_access_key"),
        value("aws_session_token"),
    ) {
        (Some(key), Some(secret), Some(token)) => {
            Ok(Some(Credentials::new_with_token(key, secret, token)))
        }
        (Some(key), Some(secret), None) => Ok(Some(Credentials::new(key, secret))),
        (None, None, _) => Ok(None),
        _ => Err(Error::new(
            "only one of the access key's ID and its secret is set",
            "Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        )),
    }
}

impl Settings {
    pub(super) fn read() -> Result<Self> {
        let named_profile = variable("AWS_PROFILE");
        let profile = named_profile.as_deref().unwrap_or("default");
        let heading = if profile == "default" {
            profile.to_owned()
        } else {
            format!("profile {profile}")
        };
        let sections = [
            section("AWS_SHARED_CREDENTIALS_FILE", "credentials", profile)?,
            section("AWS_CONFIG_FILE", "config", &heading)?,
        ];
        let in_files = |name: &str| {
            let value = sections
                .iter()
                .flatten()
                .find_map(|section| section.get(name))?;
            Some(value.to_owned()).filter(|value| !value.is_empty())
        };
        let credentials = match credentials(|name| variable(&name.to_uppercase()))? {
            Some(credentials) => Some(credentials),
            None => credentials(in_files)?,
        };
        if named_profile.is_some() && credentials.is_none() {
            return Err(Error::new(
                format!("the AWS profile {profile} has no access key"),
                "For a role or single sign-on, first run: eval \"$(aws configure export-credentials --format env)\".",
            ));
        }
        let first = |variables: [&str; 2], name| {
            variables
                .into_iter()
                .find_map(variable)
                .or_else(|| in_files(name))
        };
        Ok(Self {
            endpoint: first(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url"),
            region: first(["AWS_REGION", "AWS_DEFAULT_REGION"], "region")
                .unwrap_or_else(|| "us-east-1".to_owned()),
            credentials,
        })
    }
}
