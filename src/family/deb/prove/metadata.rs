//! The first link: a `Release` text, which names the indexes by their hashes.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use super::index::Listing;
use super::stanza::{Stanza, lines, stanzas};
use super::{Approved, Signed, Unapproved, date};
use crate::encoding::compression::Compression;
use crate::messages::text;
use crate::verify::proof::{Checksums, Fault, Heading};
use crate::verify::trust::{Assessment, Claims, Dates, Purpose, Topic, Trust};

/// A repository's signed metadata; `Mark` says whether anybody vouches for it.
#[derive(Debug, Clone)]
pub(crate) struct Metadata<Mark> {
    parsed: Arc<Parsed>,
    hashes: Hashes,
    mark: PhantomData<Mark>,
}

/// Which of the signed hashes are held against the bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Hashes {
    Strong,
    /// MD5 and SHA-1 too. They prove nothing, but apt refuses a repository in which they are wrong,
    /// so it cannot be current.
    All,
}

/// The endings of the suites that carry a frozen suite's updates.
const UPDATE_SUFFIXES: [&str; 2] = ["-security", "-updates"];

#[derive(Debug)]
struct Parsed {
    signed: Signed,
    heading: Heading,
    /// Whether a mirror also serves each index under its hash.
    by_hash: bool,
    /// By path; `None` where the text lists one path in two ways.
    indexes: BTreeMap<String, Option<Checksums>>,
}

impl Metadata<Unapproved> {
    pub(crate) fn parse(signed: Signed, purpose: Purpose) -> Result<Self, Fault> {
        let stanza = stanzas(&signed.text).next().unwrap_or(Stanza(b""));
        let short = |name: &str| stanza.text(name).map(|value| text::shortened(value, 200));
        let valid_until = stanza.text("Valid-Until").and_then(date::parse);
        let (origin, codename) = (short("Origin"), short("Codename"));
        let suite = short("Suite").or_else(|| short("Archive"));
        let heading = Heading {
            title: title(
                origin.clone().or_else(|| short("Label")),
                suite.as_deref(),
                codename.as_deref(),
            ),
            origin,
            suite,
            codename,
            dates: Dates {
                issued: stanza.text("Date").and_then(date::parse),
                valid_until,
                unreadable_end: valid_until.is_none()
                    && stanza
                        .field("Valid-Until")
                        .is_some_and(|end| !end.is_empty()),
            },
        };
        let by_hash = stanza
            .text("Acquire-By-Hash")
            .is_some_and(|value| value.eq_ignore_ascii_case("yes"));
        let indexes = indexes(stanza);
        let hashes = match purpose {
            Purpose::Historical => Hashes::Strong,
            Purpose::Current => Hashes::All,
        };
        Ok(Self {
            parsed: Arc::new(Parsed {
                signed,
                heading,
                by_hash,
                indexes,
            }),
            hashes,
            mark: PhantomData,
        })
    }

    /// Checks the signatures. This is the only way to an [`Approved`] link.
    pub(crate) fn approve(&self, trust: &Trust<'_>) -> (Assessment, Option<Metadata<Approved>>) {
        let signed = &self.parsed.signed;
        let assessment = trust.assess(&signed.text, &signed.signatures, &self.claims());
        let approved = trust.voucher(&assessment).map(|_| Metadata {
            parsed: Arc::clone(&self.parsed),
            hashes: self.hashes,
            mark: PhantomData,
        });
        (assessment, approved)
    }
}

impl<Mark> Metadata<Mark> {
    pub(crate) fn heading(&self) -> &Heading {
        &self.parsed.heading
    }

    pub(crate) fn is_served_by_hash(&self) -> bool {
        self.parsed.by_hash
    }

    pub(crate) fn claims(&self) -> Claims<'_> {
        let Parsed {
            signed, heading, ..
        } = &*self.parsed;
        let (suite, codename) = (heading.suite.as_deref(), heading.codename.as_deref());
        // Ubuntu gives `noble-updates` the codename `noble`, so that name is not its own.
        let own_codename =
            codename.filter(|_| !suite.is_some_and(|suite| suite.contains(['-', '/'])));
        let updated = |name: &str| {
            let name = name.to_ascii_lowercase();
            UPDATE_SUFFIXES
                .iter()
                .find_map(|suffix| name.strip_suffix(suffix))
                .map(str::to_owned)
        };
        Claims {
            family: super::FAMILY,
            topic: Topic::Repository,
            has_sha1_link: false,
            origin: heading.origin.as_deref(),
            suites: suite.into_iter().chain(codename).collect(),
            own_suites: own_codename.into_iter().chain(suite).collect(),
            updated_suites: suite
                .into_iter()
                .chain(codename)
                .filter_map(updated)
                .collect(),
            dates: heading.dates,
            outdated_form: signed
                .binary_signature
                .then_some("its detached signature is not armored, which apt refuses"),
        }
    }

    /// The paths of the binary package indexes, in each compression that is listed.
    pub(crate) fn index_names(&self) -> impl Iterator<Item = &str> {
        self.parsed.indexes.keys().map(String::as_str)
    }

    /// The next link.
    pub(crate) fn listing(&self, name: &str) -> Result<Listing<Mark>, Fault> {
        let signed = match self.parsed.indexes.get(name) {
            Some(Some(signed)) => signed.clone(),
            Some(None) => {
                return Err(Fault::unusable(
                    "the signed text lists it twice, in ways that differ",
                ));
            }
            None => {
                return Err(Fault::unusable(
                    "the signed text lists no index of that name",
                ));
            }
        };
        Listing::new(name, signed, self.hashes)
    }
}

/// For people: "Debian bookworm-security".
fn title(publisher: Option<String>, suite: Option<&str>, codename: Option<&str>) -> String {
    let mut words: Vec<&str> = publisher
        .as_deref()
        .into_iter()
        .chain(codename.or(suite))
        .collect();
    // Ubuntu's pockets share a codename, and differ in their suites.
    if let (Some(suite), Some(last)) = (suite, words.last_mut())
        && suite.starts_with(*last)
    {
        *last = suite;
    }
    words.dedup();
    if words.is_empty() {
        "an unnamed repository".to_owned()
    } else {
        words.join(" ")
    }
}

fn indexes(stanza: Stanza<'_>) -> BTreeMap<String, Option<Checksums>> {
    let mut indexes = BTreeMap::new();
    for section in ["SHA256", "SHA512", "SHA1", "MD5Sum"] {
        for line in lines(stanza.field(section).unwrap_or_default()) {
            let mut words = str::from_utf8(line)
                .unwrap_or_default()
                .split_ascii_whitespace();
            let (Some(hash), Some(Ok(size)), Some(path)) =
                (words.next(), words.next().map(str::parse), words.next())
            else {
                continue;
            };
            let path = path.trim_start_matches("./");
            if Compression::split(path).0.rsplit('/').next() != Some("Packages") {
                continue;
            }
            let listed = indexes.entry(path.to_owned()).or_insert(Some(Checksums {
                size,
                ..Checksums::default()
            }));
            listed.take_if(|signed: &mut Checksums| {
                signed.size != size || !add_hash(signed, section, hash)
            });
        }
    }
    indexes
}

/// Records a hash under the field name that Release and Packages give its algorithm. False if it
/// is malformed, or differs from one that is recorded.
pub(super) fn add_hash(signed: &mut Checksums, field: &str, hash: &str) -> bool {
    fn agrees<T: PartialEq>(slot: &mut Option<T>, value: Option<T>) -> bool {
        value.is_some_and(|value| {
            slot.replace(value)
                .is_none_or(|earlier| Some(earlier) == *slot)
        })
    }
    let bytes = |length: usize| hex::decode(hash).ok().filter(|bytes| bytes.len() == length);
    match field {
        "SHA256" => agrees(&mut signed.sha256, hash.parse().ok()),
        "SHA512" => agrees(&mut signed.sha512, bytes(64)),
        "SHA1" => agrees(&mut signed.sha1, bytes(20)),
        _ => agrees(&mut signed.md5, bytes(16)),
    }
}
