//! Reading a `.deb`, deb(5), as a stream: each member is hashed and none is kept.

use std::collections::HashMap;
use std::io::{self, Read};

use super::contents::{Contents, Member, Role, Shape, Wanted};
use super::package;
use super::roles::Roles;
use super::stanza::stanzas;
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::encoding::tarball;
use crate::messages::text;
use crate::resources::limits;
use crate::resources::limits::Capped;
use crate::verify::layout;
use crate::verify::proof::Fault;

/// A reader that gives up when it is told to.
struct Impatient<'a, R>(R, &'a dyn Fn() -> bool);

impl<R: Read> Read for Impatient<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1() {
            self.0.read(buffer)
        } else {
            Err(io::Error::other("it is no longer wanted"))
        }
    }
}

/// Why a walk through a tar stream ends early.
enum Stop {
    Satisfied,
    Fault(Fault),
}

impl<T: Into<Fault>> From<T> for Stop {
    fn from(fault: T) -> Self {
        Self::Fault(fault.into())
    }
}

impl Contents {
    /// Reads no further than to the last wanted member, and only while `goes_on`.
    pub(crate) fn unpack(
        reader: impl Read,
        wanted: &Wanted,
        goes_on: &dyn Fn() -> bool,
    ) -> Result<Self, Fault> {
        let mut ar = Ar::new(reader)?;
        let mut format = [0; 2];
        if ar.next()? != "debian-binary"
            || ar.member.read_exact(&mut format).is_err()
            || format != *b"2."
        {
            return Err(Fault::unusable("it is not a Debian package of format 2"));
        }
        let (mut control, mut conffiles, mut md5sums) = (Vec::new(), Vec::new(), Vec::new());
        let (scripts, _) = read_tar(
            Impatient(ar.next_tar("control.tar")?, goes_on),
            |_| false,
            |name, reader| {
                let (kept, limit) = match name {
                    b"control" => (&mut control, limits::STANZA),
                    b"conffiles" => (&mut conffiles, limits::STANZA),
                    b"md5sums" => (&mut md5sums, limits::DATABASE_FILE),
                    _ => return Digest::of_reader(reader),
                };
                kept.clear();
                Digest::of_copy(Capped::new(reader, limit), kept)
            },
        )?;
        let control = stanzas(&control).next();
        let package = control.and_then(package::identity);
        let package = package.ok_or_else(|| {
            Fault::unusable("its control file lacks a name, version or architecture")
        })?;
        let roles = Roles::new(&conffiles, &md5sums);

        // dpkg keeps neither `control` nor a file named like its own list.
        let is_kept = |script: &&Member| {
            script.bytes().is_some() && !matches!(&*script.name, b"control" | b"list")
        };
        let scripts = scripts.iter().filter(is_kept).flat_map(|script| {
            let name: Box<[u8]> = [b"DEBIAN/", &*script.name].concat().into();
            let paths = super::control_files::control_paths(&package, &script.name);
            paths.map(move |path| Member {
                name: name.clone(),
                path: path.into(),
                role: Role::Control,
                ..script.clone()
            })
        });
        let scripts: Vec<Member> = scripts.collect();

        let mut open = match wanted {
            Wanted::Everything => None,
            Wanted::Only(members) => Some(members.clone()),
        };
        let mut is_last = |member: &Member| {
            open.as_mut()
                .zip(member.bytes())
                .is_some_and(|(open, (sha256, _))| {
                    open.remove(&(member.path.clone(), sha256));
                    open.is_empty()
                })
        };
        scripts.iter().for_each(|script| _ = is_last(script));
        let data = Impatient(ar.next_tar("data.tar")?, goes_on);
        let (mut members, complete) =
            read_tar(data, is_last, |_, reader| Digest::of_reader(reader))?;
        for member in &mut members {
            member.role = roles.of(member);
        }
        members.extend(scripts);
        Ok(Self::new(
            package,
            control.and_then(package::variant),
            members,
            complete,
        ))
    }
}

/// The members, and whether they are all.
fn read_tar(
    reader: impl Read,
    mut is_last: impl FnMut(&Member) -> bool,
    mut hash: impl FnMut(&[u8], &mut dyn Read) -> io::Result<(Digest, u64)>,
) -> Result<(Vec<Member>, bool), Fault> {
    let mut members: Vec<Member> = Vec::new();
    let mut earlier: HashMap<Vec<u8>, usize> = HashMap::new();
    let (mut count, mut name_bytes) = (0_u64, 0);
    let walked = tarball::stream(Capped::new(reader, limits::UNPACKED), |entry| {
        let name = layout::relative(&entry.path_bytes());
        count += 1;
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        name_bytes += name.len() + target.len();
        limits::MEMBERS.allows(count)?;
        limits::MEMBER_NAMES.allows(name_bytes)?;
        let kind = entry.header().entry_type();
        let mut mode = entry.header().mode().unwrap_or(0) & 0o7777;
        let shape = if kind.is_pax_global_extensions() || name.is_empty() {
            return Ok(());
        } else if kind.is_dir() || entry.path_bytes().ends_with(b"/") {
            Shape::Folder
        } else if kind.is_symlink() {
            Shape::Symlink(target.into())
        } else if kind.is_hard_link() {
            let linked = earlier
                .get(&layout::relative(&target))
                .map(|position| &members[*position]);
            mode |= linked.map_or(0, |linked| linked.mode);
            linked.map_or(Shape::Special, |linked| linked.shape.clone())
        } else if kind.is_file() || kind.is_contiguous() {
            let (digest, size) = hash(&name, entry)?;
            if size != entry.size() {
                return Err(Fault::unusable(format!(
                    "it ends within the member {}",
                    text::lossless(&name)
                ))
                .into());
            }
            Shape::Regular(digest, size)
        } else {
            Shape::Special
        };
        let path = layout::canonical(&name).into();
        members.push(Member {
            name: name.as_slice().into(),
            path,
            shape,
            mode,
            role: Role::Fixed,
        });
        earlier.insert(name, members.len() - 1);
        if members.last().is_some_and(&mut is_last) {
            Err(Stop::Satisfied)
        } else {
            Ok(())
        }
    });
    match walked {
        Ok(()) => Ok((members, true)),
        Err(Stop::Satisfied) => Ok((members, false)),
        Err(Stop::Fault(fault)) => Err(fault),
    }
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
        Ok(Self {
            member: reader.take(0),
            padded: false,
        })
    }

    /// Moves to the next member and gives its name.
    fn next(&mut self) -> Result<String, Fault> {
        self.member
            .set_limit(self.member.limit() + u64::from(self.padded));
        io::copy(&mut self.member, &mut io::sink())?;
        let mut header = [0; 60];
        self.member.get_mut().read_exact(&mut header)?;
        let size = str::from_utf8(header[48..58].trim_ascii())
            .ok()
            .and_then(|size| size.parse::<u64>().ok());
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
