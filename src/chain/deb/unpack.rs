//! Reading a `.deb`, deb(5), as a stream: each member is hashed and none is kept.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};

use super::stanza::{lines, stanzas};
use super::{layout, package};
use crate::chain::Fault;
use crate::compression::Compression;
use crate::digest::Digest;
use crate::limits::Capped;
use crate::observation::PackageId;
use crate::{limits, tarball, text};

/// What an archive installs.
#[derive(Debug)]
pub(crate) struct Contents {
    package: PackageId,
    /// Ordered by `path`.
    members: Vec<Member>,
}

#[derive(Debug, Clone)]
pub(crate) struct Member {
    /// As the archive has it, without `./`. A control file is `DEBIAN/NAME`, as dpkg-deb extracts it.
    pub(crate) name: Box<[u8]>,
    /// Where it is installed, in [`layout::canonical`] form.
    pub(crate) path: Box<[u8]>,
    /// Digest and size of a regular file or of a hard link's target; `None` for any other kind.
    pub(crate) bytes: Option<(Digest, u64)>,
    /// The archive invites the administrator to edit it.
    pub(crate) configuration: bool,
}

impl Contents {
    pub(crate) fn package(&self) -> &PackageId {
        &self.package
    }

    pub(crate) fn members(&self) -> &[Member] {
        &self.members
    }

    /// The members at a canonical path. An archive can have several there, and its publisher signed them all.
    pub(crate) fn at(&self, path: &[u8]) -> &[Member] {
        let start = self.members.partition_point(|member| *member.path < *path);
        let count = self.members[start..].partition_point(|member| *member.path == *path);
        &self.members[start..start + count]
    }

    pub(crate) fn unpack(reader: impl Read) -> Result<Self, Fault> {
        let mut ar = Ar::new(reader)?;
        let mut format = [0; 2];
        if ar.next()? != "debian-binary" || ar.member.read_exact(&mut format).is_err() || format != *b"2." {
            return Err(Fault::unusable("it is not a Debian package of format 2"));
        }
        let (mut control, mut conffiles) = (Vec::new(), Vec::new());
        let scripts = read_tar(ar.next_tar("control.tar")?, |name, reader| {
            let kept = match name {
                b"control" => &mut control,
                b"conffiles" => &mut conffiles,
                _ => return Digest::of_reader(reader),
            };
            kept.clear();
            Digest::of_copy(Capped::new(reader, limits::STANZA), kept)
        })?;
        let package = stanzas(&control).next().and_then(package::identity);
        let package = package
            .ok_or_else(|| Fault::unusable("its control file lacks a name, version or architecture"))?;
        // A line of `conffiles` is a path, perhaps after flags.
        let conffiles = lines(&conffiles).filter_map(|line| line.get(memchr::memchr(b'/', line)?..));
        let conffiles: HashSet<Vec<u8>> =
            conffiles.map(|path| layout::canonical(path.trim_ascii_end())).collect();

        let mut members = read_tar(ar.next_tar("data.tar")?, |_, reader| Digest::of_reader(reader))?;
        for member in &mut members {
            member.configuration = conffiles.contains(&*member.path);
        }
        for script in scripts.iter().filter(|script| *script.name != *b"control") {
            members.extend(layout::control_paths(&package, &script.name).map(|path| Member {
                name: [b"DEBIAN/", &*script.name].concat().into(),
                path: path.into(),
                ..*script
            }));
        }
        members.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(Self { package, members })
    }
}

fn read_tar(
    reader: impl Read,
    mut hash: impl FnMut(&[u8], &mut dyn Read) -> io::Result<(Digest, u64)>,
) -> Result<Vec<Member>, Fault> {
    let mut members = Vec::new();
    let mut earlier: HashMap<Vec<u8>, Option<(Digest, u64)>> = HashMap::new();
    let (mut count, mut name_bytes) = (0_u64, 0);
    tarball::stream(Capped::new(reader, limits::UNPACKED), |entry| {
        let name = layout::relative(&entry.path_bytes());
        count += 1;
        name_bytes += name.len();
        limits::MEMBERS.allows(count)?;
        limits::MEMBER_NAMES.allows(name_bytes)?;
        let kind = entry.header().entry_type();
        let bytes = if kind.is_dir() || kind.is_pax_global_extensions() || entry.path_bytes().ends_with(b"/")
        {
            return Ok(());
        } else if kind.is_hard_link() {
            entry.link_name_bytes().and_then(|target| *earlier.get(&layout::relative(&target))?)
        } else if kind.is_file() || kind.is_contiguous() {
            let (digest, size) = hash(&name, entry)?;
            if size != entry.size() {
                return Err(Fault::unusable(format!("it ends within the member {}", text::lossless(&name))));
            }
            Some((digest, size))
        } else {
            None
        };
        members.push(Member {
            name: name.as_slice().into(),
            path: layout::canonical(&name).into(),
            bytes,
            configuration: false,
        });
        earlier.insert(name, bytes);
        Ok(())
    })?;
    Ok(members)
}

/// The subset of the `ar` format that deb(5) allows: no long names and no symbol table.
struct Ar<R> {
    /// What is left of the current member.
    member: io::Take<R>,
    padded: bool,
}

impl<R: Read> Ar<R> {
    fn new(mut reader: R) -> Result<Self, Fault> {
        let mut magic = [0; 8];
        if reader.read_exact(&mut magic).is_err() || magic != *b"!<arch>\n" {
            return Err(Fault::unusable("it is not a Debian package"));
        }
        Ok(Self { member: reader.take(0), padded: false })
    }

    /// Moves to the next member and gives its name.
    fn next(&mut self) -> Result<String, Fault> {
        self.member.set_limit(self.member.limit() + u64::from(self.padded));
        io::copy(&mut self.member, &mut io::sink())?;
        let mut header = [0; 60];
        self.member.get_mut().read_exact(&mut header)?;
        let size = str::from_utf8(header[48..58].trim_ascii()).ok().and_then(|size| size.parse::<u64>().ok());
        let size = size
            .filter(|_| header.ends_with(b"`\n"))
            .ok_or_else(|| Fault::unusable("it has a damaged ar header"))?;
        self.member.set_limit(size);
        self.padded = size % 2 == 1;
        let name = header[..16].trim_ascii_end();
        Ok(text::lossless(name.strip_suffix(b"/").unwrap_or(name)))
    }

    /// The next member, decompressed. It must be `stem`; only names that begin with `_` may come first.
    fn next_tar(&mut self, stem: &str) -> Result<impl Read, Fault> {
        loop {
            let name = self.next()?;
            match Compression::split(&name) {
                (found, compression) if found == stem && compression != Compression::Lz4 => {
                    return Ok(compression.decoder(&mut self.member)?);
                }
                _ if name.starts_with('_') => {}
                _ => {
                    return Err(Fault::unusable(format!(
                        "it has the member \"{name}\" where {stem} belongs"
                    )));
                }
            }
        }
    }
}
