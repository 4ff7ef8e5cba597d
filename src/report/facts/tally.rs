//! Counting files by how they stand towards a pass.

use std::collections::BTreeMap;
use std::fmt;

use crate::messages::text::{self, counted};
use crate::verify::verdict::{File, Package, Status, Summary};

/// How a file stands towards a pass. Every file has exactly one standing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::report) enum Standing {
    /// It stands in the way of a pass, whatever its status.
    Blocking,
    Verified,
    Locked,
    Pinned,
    /// It is unverified, and an excuse of the policy covers it.
    Excused,
    /// It is unverified, and the policy does not ask for more.
    NotRequired,
}

impl Standing {
    pub(in crate::report) fn of(file: &File) -> Self {
        match file.status {
            _ if file.blocking => Self::Blocking,
            Status::Mismatch => Self::Blocking,
            Status::Verified => Self::Verified,
            Status::Locked => Self::Locked,
            Status::Pinned => Self::Pinned,
            Status::Unverified if file.excuse.is_some() => Self::Excused,
            Status::Unverified => Self::NotRequired,
        }
    }

    /// Whether it equals what a signature or a lock approves. Such files are many, so reports
    /// count them where they list the others.
    pub(in crate::report) fn is_proved(self) -> bool {
        matches!(self, Self::Verified | Self::Locked)
    }

    /// What blocks is named first. The rest follow from the strongest claim to the weakest.
    fn place_in_tally(self) -> u8 {
        match self {
            Self::Blocking => 0,
            Self::Verified => 1,
            Self::Locked => 2,
            Self::Pinned => 3,
            Self::Excused => 4,
            Self::NotRequired => 5,
        }
    }

    pub(in crate::report) fn words(self) -> &'static str {
        match self {
            Self::Blocking => "blocking",
            Self::Verified => "verified",
            Self::Locked => "locked",
            Self::Pinned => "pinned",
            Self::Excused => "excused",
            Self::NotRequired => "unverified but not required",
        }
    }
}

/// The number of files that have one standing, shown as "3 blocking (1 mismatched)".
pub(in crate::report) struct Count {
    pub(in crate::report) standing: Standing,
    files: usize,
    pub(in crate::report) mismatched: usize,
}

/// A count for each standing that occurs, shown as "3 verified, 1 excused".
pub(in crate::report) struct Tally(pub(in crate::report) Vec<Count>);

impl Tally {
    pub(in crate::report) fn of<'a>(files: impl IntoIterator<Item = &'a File>) -> Self {
        let mut counts = BTreeMap::new();
        for file in files {
            let standing = Standing::of(file);
            let count = counts.entry(standing.place_in_tally()).or_insert(Count {
                standing,
                files: 0,
                mismatched: 0,
            });
            count.files += 1;
            count.mismatched += usize::from(file.status == Status::Mismatch);
        }
        Self(counts.into_values().collect())
    }

    pub(in crate::report) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.files, self.standing.words())?;
        match self.mismatched {
            0 => Ok(()),
            all if all == self.files => write!(f, " (mismatched)"),
            some => write!(f, " ({some} mismatched)"),
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("none");
        }
        let counts: Vec<String> = self.0.iter().map(Count::to_string).collect();
        f.write_str(&counts.join(", "))
    }
}

/// Each package with its files, in the order of their names.
///
/// Only a file with a chain knows the vendor in its package's URL, so such a file's word is taken.
pub(in crate::report) fn packages<'a>(
    files: impl IntoIterator<Item = &'a File>,
) -> Vec<(&'a Package, Vec<&'a File>)> {
    let mut packages = BTreeMap::new();
    for file in files {
        let Some(package) = &file.package else {
            continue;
        };
        let family = package.purl.split('/').next();
        let (named, files) = packages
            .entry((package.identity(), family))
            .or_insert((package, Vec::new()));
        if file.chain.is_some() {
            *named = package;
        }
        files.push(file);
    }
    packages.into_values().collect()
}

/// "12 in libc-bin, 1 in libc6", for the packages with the most files. The others are summed.
pub(in crate::report) fn by_package(files: &[&File], most_packages: usize) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for package in files.iter().filter_map(|file| file.package.as_ref()) {
        *counts.entry(&package.name).or_default() += 1;
    }
    let unpackaged = files.iter().filter(|file| file.package.is_none()).count();
    let mut parts = Vec::from_iter((unpackaged > 0).then(|| format!("{unpackaged} in no package")));
    parts.extend(largest_first(counts, most_packages, "other package"));
    text::some_of(parts, usize::MAX)
}

/// "12 in /app/src, 1 in /app", for the folders with the most files. The others are summed.
pub(in crate::report) fn by_folder(files: &[&File], most_folders: usize) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for file in files {
        let folder = file.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        *counts
            .entry(if folder.is_empty() { "/" } else { folder })
            .or_default() += 1;
    }
    text::some_of(
        largest_first(counts, most_folders, "other folder"),
        usize::MAX,
    )
}

fn largest_first(counts: BTreeMap<&str, usize>, most: usize, other: &str) -> Vec<String> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let (named, others) = counts.split_at(counts.len().min(most));
    let mut parts = Vec::from_iter(
        named
            .iter()
            .map(|(name, count)| format!("{count} in {name}")),
    );
    if !others.is_empty() {
        let count: usize = others.iter().map(|(_, count)| count).sum();
        parts.push(format!("{count} in {}", counted(others.len(), other)));
    }
    parts
}

/// "3 of 5 files verified, 2 unverified (1 excused), 1 blocking".
///
/// This is for records that keep only a verdict's summary, which does not tell code from data.
pub(crate) fn of_summary(summary: &Summary) -> String {
    let files = counted(summary.files, "file");
    let mut words = format!("{} of {files} verified", summary.verified);
    let others = [
        (summary.mismatch, "mismatched"),
        (summary.locked, "locked"),
        (summary.pinned, "pinned"),
        (summary.unverified, "unverified"),
    ];
    for (count, status) in others.into_iter().filter(|(count, _)| *count > 0) {
        words += &format!(", {count} {status}");
    }
    if summary.excused > 0 {
        words += &format!(" ({} excused)", summary.excused);
    }
    if summary.blocking > 0 {
        words += &format!(", {} blocking", summary.blocking);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn each_file_is_counted_once_and_what_blocks_comes_first() {
        let file = |status, blocking, excuse: Option<&str>| File {
            status,
            blocking,
            excuse: excuse.map(str::to_owned),
            ..sample::verified_file("demo")
        };
        let files = [
            file(Status::Unverified, false, None),
            file(Status::Unverified, false, Some("ours")),
            file(Status::Pinned, false, None),
            file(Status::Verified, false, None),
            // Signed, under metadata that is not current.
            file(Status::Verified, true, None),
            file(Status::Unverified, true, None),
            file(Status::Mismatch, true, None),
        ];
        assert_eq!(
            Tally::of(&files).to_string(),
            "3 blocking (1 mismatched), 1 verified, 1 pinned, 1 excused, \
             1 unverified but not required"
        );
        assert_eq!(
            Tally::of(&files[6..]).to_string(),
            "1 blocking (mismatched)"
        );
        assert_eq!(Tally::of([]).to_string(), "none");
    }

    #[test]
    fn counts_by_package_add_up_when_packages_are_left_unnamed() {
        let mut files = ["a", "b", "b", "c", "d", "d", "d", ""].map(sample::verified_file);
        files[7].package = None;
        assert_eq!(
            by_package(&Vec::from_iter(&files), 2),
            "1 in no package, 3 in d, 2 in b, 2 in 2 other packages"
        );
    }
}
