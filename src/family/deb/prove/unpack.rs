//! Reading a `.deb`, deb(5), as a stream: each member is hashed and none is kept.

use std::io::{self, Read};

use super::ar::Ar;
use super::control_files::control_paths;
use super::package;
use super::roles::Roles;
use super::stanza::stanzas;
use crate::encoding::digest::Digest;
use crate::resources::limits;
use crate::resources::limits::Capped;
use crate::verify::observation::PackageId;
use crate::verify::proof::reading::IsCancelled;
use crate::verify::proof::{ArchiveFormat, Contents, Fault, Member, Role, Wanted, read_tar};

pub(crate) const DEB: ArchiveFormat = ArchiveFormat {
    name: super::FAMILY,
    unpack,
};

/// A reader that gives up when it is told to.
struct CancellableReader<'a, R> {
    reader: R,
    is_cancelled: IsCancelled<'a>,
}

impl<R: Read> Read for CancellableReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if (self.is_cancelled)() {
            return Err(io::Error::other("it is no longer wanted"));
        }
        self.reader.read(buffer)
    }
}

/// Reads no further than to the last wanted member.
fn unpack(
    reader: &mut dyn Read,
    wanted: &Wanted,
    is_cancelled: IsCancelled<'_>,
) -> Result<Contents, Fault> {
    let mut ar = Ar::new(reader)?;
    let mut format = [0; 2];
    if ar.next()? != "debian-binary"
        || ar.member.read_exact(&mut format).is_err()
        || format != *b"2."
    {
        return Err(Fault::unusable("it is not a Debian package of format 2"));
    }
    let control = Control::read(CancellableReader {
        reader: ar.next_tar("control.tar")?,
        is_cancelled,
    })?;

    let mut not_yet_found = match wanted {
        Wanted::Everything => None,
        Wanted::Only(members) => Some(members.clone()),
    };
    let mut is_last = |member: &Member| {
        not_yet_found
            .as_mut()
            .zip(member.bytes())
            .is_some_and(|(open, (sha256, _))| {
                open.remove(&(member.path.clone(), sha256));
                open.is_empty()
            })
    };
    // A wanted member may be among the control files.
    control.files.iter().for_each(|file| _ = is_last(file));
    let data = CancellableReader {
        reader: ar.next_tar("data.tar")?,
        is_cancelled,
    };
    let (mut members, extent) = read_tar(data, is_last, |_, reader| Digest::of_reader(reader))?;
    for member in &mut members {
        member.role = control.roles.of(member);
    }
    members.extend(control.files);
    Ok(Contents::new(
        control.package,
        control.variant,
        members,
        extent,
    ))
}

/// What `control.tar` says.
struct Control {
    package: PackageId,
    variant: Option<String>,
    roles: Roles,
    /// The files that dpkg keeps in its database. Each is named `DEBIAN/NAME`, as dpkg-deb extracts
    /// it.
    files: Vec<Member>,
}

impl Control {
    fn read(tar: impl Read) -> Result<Self, Fault> {
        let (mut control, mut conffiles, mut md5sums) = (Vec::new(), Vec::new(), None);
        let hash_and_keep = |name: &[u8], reader: &mut dyn Read| {
            let (kept, limit) = match name {
                b"control" => (&mut control, limits::STANZA),
                b"conffiles" => (&mut conffiles, limits::STANZA),
                b"md5sums" => (md5sums.insert(Vec::new()), limits::DATABASE_FILE),
                _ => return Digest::of_reader(reader),
            };
            kept.clear();
            Digest::of_copy(Capped::new(reader, limit), kept)
        };
        let (members, _) = read_tar(tar, |_| false, hash_and_keep)?;
        let stanza = stanzas(&control).next();
        let package = stanza.and_then(package::identity).ok_or_else(|| {
            Fault::unusable("its control file lacks a name, version or architecture")
        })?;

        // dpkg keeps neither `control` nor a file named like its own list.
        let is_kept = |member: &&Member| {
            member.bytes().is_some() && !matches!(&*member.name, b"control" | b"list")
        };
        let mut files = Vec::new();
        for member in members.iter().filter(is_kept) {
            files.extend(control_paths(&package, &member.name).map(|path| Member {
                name: [b"DEBIAN/", &*member.name].concat().into(),
                path: path.into(),
                role: Role::Control,
                ..member.clone()
            }));
        }
        let roles = Roles::new(&conffiles, md5sums.as_deref());
        Ok(Self {
            package,
            variant: stanza.and_then(package::variant),
            roles,
            files,
        })
    }
}
