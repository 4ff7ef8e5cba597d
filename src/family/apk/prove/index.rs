//! `APKINDEX.tar.gz`: a stream of signatures, and the signed list of a repository's packages.

use std::collections::HashSet;
use std::io::{self, BufReader, Read};

use jiff::Timestamp;

use super::records::{self, Record};
use super::streams::Stream;
use crate::encoding::compression::Compression;
use crate::encoding::digest::{CHUNK, Digest};
use crate::encoding::tarball;
use crate::messages::text;
use crate::resources::limits::{self, Capped};
use crate::verify::proof::{
    Checksums, Fault, Heading, IndexEntry, IndexFormat, Listed, Readable, Reader,
};
use crate::verify::trust::{Assessment, Claims, Topic, Trust};

const LIST: &[u8] = b"APKINDEX";
const DESCRIPTION: &[u8] = b"DESCRIPTION";

/// The name of the entry in which a scan gives what it learned of the index as a whole. No package has it.
const ABOUT: &str = "";

/// The scan takes the streams apart itself.
const FORMAT: IndexFormat = IndexFormat {
    name: super::FAMILY,
    compression: Compression::None,
    scan,
};

pub(crate) struct Index {
    pub(crate) heading: Heading,
    pub(crate) assessment: Assessment,
    /// Empty unless a publisher of the policy vouches for the index.
    pub(crate) listed: Vec<Listed>,
}

impl Index {
    /// `bytes` are those of `file`. The list is read only once a publisher has vouched for it.
    pub(crate) fn read(
        bytes: &[u8],
        file: &dyn Readable,
        trust: &Trust<'_>,
        reader: &dyn Reader,
        names: &HashSet<&str>,
    ) -> Result<Self, Fault> {
        let mut signed = bytes;
        let first = Stream::read(&mut signed)
            .ok()
            .filter(Stream::holds_signatures);
        let signatures = first
            .ok_or_else(|| Fault::unusable("it has no signature"))?
            .signatures()?;
        let assess = |heading: &Heading| {
            let claims = Claims {
                dates: heading.dates,
                ..super::claims(Topic::Repository)
            };
            trust.assess(signed, &signatures, &claims)
        };
        let mut heading = Heading {
            title: "APKINDEX".to_owned(),
            ..Heading::default()
        };
        let (mut assessment, mut listed) = (assess(&heading), Vec::new());
        if trust.voucher(&assessment).is_some() {
            let same_bytes = Checksums::exactly(Digest::of(bytes), bytes.len() as u64);
            for (name, entry) in &reader.index(file, &same_bytes, &FORMAT, names)?.entries {
                if name == ABOUT {
                    describe(&mut heading, Record(entry));
                } else if names.contains(name.as_str()) {
                    listed.extend(build_in(Record(entry)));
                }
            }
            // Its date lies in the list, so its freshness can be judged only now.
            assessment = assess(&heading);
        }
        Ok(Self {
            heading,
            assessment,
            listed,
        })
    }
}

fn build_in(record: Record<'_>) -> Option<Listed> {
    // The index has no hash of the whole package file.
    Some(Listed {
        package: record.identity()?,
        variant: record.checksum(),
        signed: None,
    })
}

/// An index's own date is 1970 or long past. It cannot have been signed before its newest package was
/// built, so that time stands for its date.
fn describe(heading: &mut Heading, about: Record<'_>) {
    let newest_build = about.get(b't').and_then(|seconds| seconds.parse().ok());
    heading.dates.issued = newest_build.and_then(|seconds| Timestamp::from_second(seconds).ok());
    if let Some(description) = about
        .get(b'T')
        .filter(|description| !description.is_empty())
    {
        heading.title = format!("APKINDEX {}", text::shortened(description, 80));
    }
}

/// The signature stream is not signed, so nothing in it is taken for a part of the list.
pub(crate) fn scan(file: &mut dyn Read, names: &HashSet<String>) -> Result<Vec<IndexEntry>, Fault> {
    let mut file = BufReader::new(file);
    Stream::read(&mut file)?;
    let (mut entries, mut newest_build, mut description) = (Vec::new(), None, Vec::new());
    let mut kept_bytes = 0;
    let mut visit = |record: Record<'_>| {
        newest_build = newest_build.max(
            record
                .get(b't')
                .and_then(|seconds| seconds.parse::<i64>().ok()),
        );
        if let Some(name) = record
            .get(b'P')
            .filter(|name| *name != ABOUT && names.contains(*name))
        {
            kept_bytes += record.0.len();
            limits::ALL_METADATA
                .check(kept_bytes)
                .map_err(|_| io::Error::other(limits::ALL_METADATA))?;
            entries.push((name.to_owned(), record.0.to_vec()));
        }
        Ok(())
    };
    let tar = Capped::new(Compression::Gzip.decoder(file)?, limits::INDEX);
    tarball::stream(tar, |member| match &*member.path_bytes().into_owned() {
        LIST => records::each(BufReader::with_capacity(CHUNK, member), &mut visit),
        DESCRIPTION => member
            .take(limits::NAME.most)
            .read_to_end(&mut description)
            .map(drop),
        _ => Ok(()),
    })?;
    let newest_build = newest_build
        .map(|seconds| seconds.to_string())
        .unwrap_or_default();
    entries.push((
        ABOUT.to_owned(),
        [b"t:", newest_build.as_bytes(), b"\nT:", &description].concat(),
    ));
    Ok(entries)
}
