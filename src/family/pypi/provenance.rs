//! Where an index serves a wheel's provenance, by PEP 740.

use reqwest::Url;

use crate::retain::http::{self, Failure};
use crate::retain::locked::client::{Get, Published};

/// The address that the project's page links to. Without a link, that of PyPI's integrity API.
pub(super) fn address(wheel: &Published<'_>, index: &Url, get: Get<'_>) -> Result<Url, Failure> {
    let (name, version) = (&wheel.package.name, &wheel.package.version);
    let mut project = http::below(index, name).ok_or(Failure::NotFound)?;
    project.set_path(&format!("{}/", project.path()));
    let page = match get(&project) {
        Err(Failure::NotFound) => Vec::new(),
        page => page?,
    };
    let page = String::from_utf8_lossy(&page);
    let anchor = anchor(&page, &wheel.sha256.to_string());
    let in_api = || {
        let file = wheel.file_name.or(anchor.and_then(text_of))?;
        let path = format!("{name}/{version}/{file}/provenance");
        http::below(&project.join("../../integrity").ok()?, &path)
    };
    let linked = anchor
        .and_then(link_in)
        .and_then(|link| project.join(&link).ok());
    // A page must not make this program read a local file.
    let is_allowed = |url: &Url| url.scheme() == "https" || url.scheme() == index.scheme();
    linked
        .filter(is_allowed)
        .or_else(in_api)
        .ok_or(Failure::NotFound)
}

/// The element for the file with this hash, from its attributes on.
pub(super) fn anchor<'a>(page: &'a str, sha256: &str) -> Option<&'a str> {
    let fragment = format!("#sha256={sha256}");
    page.split("<a ").find(|anchor| anchor.contains(&fragment))
}

pub(super) fn link_in(anchor: &str) -> Option<String> {
    let (_, rest) = anchor.split_once("data-provenance=")?;
    let (link, _) = rest.strip_prefix(['"', '\''])?.split_once(['"', '\''])?;
    Some(link.replace("&amp;", "&"))
}

pub(super) fn text_of(anchor: &str) -> Option<&str> {
    Some(anchor.split_once("</a")?.0.rsplit_once('>')?.1.trim())
}
