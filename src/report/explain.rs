//! One file's chain, link by link, with the commands that repeat it.

use serde::Serialize;

use super::facts;
use super::links::{self, Link};
use super::recipe::Recipe;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::verify::bundle::Bundle;
use crate::verify::layout;
use crate::verify::verdict::{Effect, File, Finding, Verdict};

#[derive(Serialize)]
pub(crate) struct Explanation<'a> {
    format_version: u32,
    pub(crate) file: &'a File,
    /// Empty if the bundle has no archive of the file's package.
    links: Vec<Link>,
    /// What casts doubt on the whole bundle.
    pub(crate) bundle_failures: Vec<&'a Finding>,
    /// A script for `sh`.
    pub(crate) commands: Option<String>,
}

/// The files at a path, in either spelling of a merged `/usr`; failing that, at the one path that ends so.
fn find<'a>(verdict: &'a Verdict, path: &[u8]) -> Result<Vec<&'a File>> {
    let (exact, end) = (
        layout::canonical(path),
        [b"/", &layout::relative(path)[..]].concat(),
    );
    let matching = |fits: &dyn Fn(&File) -> bool| {
        verdict
            .files
            .iter()
            .filter(|file| fits(file))
            .collect::<Vec<_>>()
    };
    let mut files = matching(&|file| {
        layout::canonical(&file.path_bytes()) == exact || file.path.as_bytes() == path
    });
    if files.is_empty() && !path.starts_with(b"/") {
        files = matching(&|file| file.path_bytes().ends_with(&end));
    }
    let name = text::lossless(path);
    let paths = |files: &[&File]| text::some_of(files.iter().map(|file| &file.path), 5);
    match files.first() {
        Some(first) if files.iter().all(|file| file.path == first.path) => Ok(files),
        Some(_) => Err(Error::new(
            format!("{name} could be {}", paths(&files)),
            "Give the whole path.",
        )),
        None => {
            let last = name.rsplit('/').next().unwrap_or_default();
            let stem = last
                .split('.')
                .next()
                .filter(|stem| !stem.is_empty())
                .unwrap_or(last);
            let near = matching(&|file| {
                file.path
                    .rsplit('/')
                    .next()
                    .is_some_and(|own| own.starts_with(stem))
            });
            let next_step = if near.is_empty() {
                "`distproof replay` lists its files.".to_owned()
            } else {
                format!("Symlinks are not followed. It has {}.", paths(&near))
            };
            Err(Error::new(
                format!("the observation has no file {name}"),
                next_step,
            ))
        }
    }
}

pub(crate) fn of<'a>(
    verdict: &'a Verdict,
    bundle: &Bundle,
    path: &[u8],
) -> Result<Vec<Explanation<'a>>> {
    let explain = |file: &'a File| {
        let chains = verdict
            .chains
            .iter()
            .zip(&bundle.manifest.chains)
            .enumerate();
        let chains = chains.filter(|(position, _)| file.chain.is_none_or(|own| own == *position));
        let ways = chains.flat_map(|(_, (chain, listed))| {
            chain.indexes.iter().flat_map(move |index| {
                index.archives.iter().map(move |archive| {
                    (
                        chain,
                        listed.as_indexed().and_then(|listed| listed.signature),
                        index,
                        archive,
                    )
                })
            })
        });
        let way = ways
            .filter(|(.., archive)| links::belongs(file, archive))
            .min_by_key(|(.., archive)| archive.state != "intact");
        let links = way.map(|(chain, _, index, archive)| {
            let mut links = links::of(verdict, chain, Some(index), &[archive], &[file]);
            for (link, blob) in
                links[1..]
                    .iter_mut()
                    .zip([chain.sha256, index.sha256, archive.sha256])
            {
                link.facts.push(format!("sha256:{blob}"));
            }
            let member = file
                .member
                .as_ref()
                .map(|member| format!("the member {member}"));
            let observed = file
                .sha256
                .map(|sha256| format!("observed as sha256:{sha256}"));
            let memory = file
                .memory
                .as_ref()
                .map(|memory| format!("code in memory: {memory}"));
            links[4].facts = [member, observed, memory].into_iter().flatten().collect();
            links
        });
        let is_general =
            |finding: &&Finding| finding.effect == Effect::Fail && finding.files.is_empty();
        Explanation {
            format_version: crate::encoding::json::FORMAT_VERSION,
            file,
            links: links.into_iter().flatten().collect(),
            bundle_failures: verdict.findings.iter().filter(is_general).collect(),
            commands: way.and_then(|(chain, signature, index, archive)| {
                Recipe {
                    verdict,
                    bundle,
                    chain,
                    signature,
                    index,
                    archive,
                    file,
                }
                .script()
            }),
        }
    };
    Ok(find(verdict, path)?.into_iter().map(explain).collect())
}

impl Explanation<'_> {
    pub(crate) fn lines(&self) -> Vec<String> {
        let (file, why) = (self.file, facts::why(self.file));
        let mut lines = vec![format!("{}: {}", file.path, facts::state(file))];
        lines.extend((!why.is_empty()).then(|| format!("why:  {why}.")));
        lines.extend(
            file.blocking
                .then(|| format!("next: {}", facts::next_step(file))),
        );
        lines.extend(
            self.bundle_failures
                .iter()
                .map(|finding| format!("The bundle fails ({}): {}", finding.code, finding.message)),
        );
        lines.push(String::new());
        for (number, link) in (1..).zip(&self.links) {
            let margin = format!("{number}. {:<9} {:<12}", link.name, link.state.words());
            let facts = link
                .facts
                .iter()
                .map(String::as_str)
                .chain(link.facts.is_empty().then_some(""));
            lines.extend(
                facts.enumerate().map(|(line, fact)| {
                    format!("{:<26}{fact}", if line == 0 { &margin } else { "" })
                }),
            );
        }
        if self.links.is_empty() {
            lines.push(match &file.package {
                Some(package) => format!("There is no chain: the bundle has no archive of {package}."),
                None => {
                    "There is no chain: no package claims the file, and no retained archive has its bytes."
                        .to_owned()
                }
            });
            lines.extend(
                file.sha256
                    .map(|sha256| format!("It was observed as sha256:{sha256}.")),
            );
        }
        if let Some(commands) = &self.commands {
            let purpose = "These commands repeat the signature and the hashes without distproof, and stop at the first that fails.".to_owned();
            lines.extend(
                [String::new(), purpose, String::new()]
                    .into_iter()
                    .chain(commands.lines().map(str::to_owned)),
            );
        }
        lines
    }
}
