//! Writing a flattened image down as a root at rest.

use std::io::{self, Read};

use super::file_system::{EntryId, Shape, Stored};
use super::flatten::Dispute;
use super::tar_reader::discard;
use super::tree::ImageTree;
use crate::collect::at_rest::{self, DatabasesBefore};
use crate::collect::imports::{self, RandomAccess};
use crate::collect::{Watch, description};
use crate::messages::error::Result;
use crate::messages::text;
use crate::resources::limits;
use crate::verify::observation::{File, Kind, Observation, ReadVia, Root, RootKind, SubjectPath};

/// `name` stands where a root on disk has its path.
pub(super) fn as_root_at_rest(
    tree: &ImageTree,
    name: &str,
    watch: Watch,
    observation: &mut Observation,
) -> Result<()> {
    let listing = tree.system.listing()?;
    let stored: Vec<Option<Stored>> = (listing.iter())
        .map(|(_, entry)| tree.stored(*entry))
        .collect();
    let regular = stored.iter().flatten().count();
    limits::FILES.check(regular.max(listing.len() - regular))?;
    let mut found: Vec<File> = (listing.into_iter())
        .map(|(path, entry)| describe(tree, path, entry))
        .collect();
    if watch.imports {
        for position in imports_among(&found, &stored, tree)? {
            found[position].code = Some(true);
        }
    }
    let root = Root {
        kind: RootKind::Folder,
        path: name.as_bytes().into(),
        ..description::of(tree)
    };
    at_rest::record(root, found, Vec::new(), watch, observation);
    DatabasesBefore::read(tree).annotate(tree, observation);
    observation
        .losses
        .extend(tree.disputed.map(|dispute| in_words(dispute, tree)));
    Ok(())
}

fn in_words(dispute: Dispute, tree: &ImageTree) -> String {
    let (Dispute::BehindLink(entry) | Dispute::RemadeFolder(entry)) = dispute;
    let path = text::shortened(&text::lossless(&tree.system.path_of(entry)), 200);
    match dispute {
        Dispute::BehindLink(_) => format!(
            "{path} of layer {} is replaced or deleted, and it is a link that a layer wrote \
             through, or lies behind one. Engines differ in what is there. Build the image so that \
             each layer names its files by their real paths.",
            tree.system.entries[entry].layer + 1
        ),
        Dispute::RemadeFolder(_) => format!(
            "one layer deletes the folder /{} and makes it again. Engines differ in whether its \
             earlier files are still there. Do the two in separate layers.",
            path.trim_start_matches('/')
        ),
    }
}

fn describe(tree: &ImageTree, path: Vec<u8>, entry: EntryId) -> File {
    let inode = tree.system.inode(entry);
    let mut file = File {
        path: SubjectPath(path),
        mode: Some(inode.mode),
        code: Some(false),
        layer: Some(tree.system.entries[entry].layer),
        ..File::default()
    };
    file.kind = match &inode.shape {
        Shape::Regular(Stored { size, hashed, .. }) => {
            (file.sha256, file.size) = (Some(hashed.sha256), Some(*size));
            file.code = Some(at_rest::is_program(inode.mode, hashed.start));
            file.read_via = Some(ReadVia::Path);
            Kind::Regular
        }
        Shape::Symlink(target) => {
            file.target = Some(target.as_slice().into());
            Kind::Symlink
        }
        Shape::Folder => Kind::Folder,
        Shape::Device => Kind::Device,
        Shape::Fifo => Kind::Fifo,
    };
    file
}

/// The positions of the files that hold code for an interpreter. Most show that by their names or
/// first bytes, and the others are read again.
fn imports_among(
    files: &[File],
    stored: &[Option<Stored>],
    tree: &ImageTree,
) -> Result<Vec<usize>> {
    let (mut code, mut open) = (Vec::new(), Vec::new());
    for (position, (file, stored)) in files.iter().zip(stored).enumerate() {
        match stored.filter(|_| !file.is_code()) {
            Some(stored) if imports::is_plainly_code(&file.path.0, &stored.hashed.start) => {
                code.push(position);
            }
            Some(stored) if imports::content_decides(&file.path.0) => {
                open.push(((position, stored.size), stored));
            }
            _ => {}
        }
    }
    let decided = tree.stream(open, |same, content| {
        let end = End::of(content, same[0].1)?;
        let positions = same.iter().map(|(position, _)| *position);
        let is_code = |position: &usize| imports::has_code(&files[*position].path.0, &end);
        Ok(Vec::from_iter(positions.filter(is_code)))
    })?;
    code.extend(decided.into_iter().flatten());
    Ok(code)
}

/// As much of the end of a file as [`imports::has_code`] looks at.
struct End {
    offset: u64,
    bytes: Vec<u8>,
}

impl End {
    fn of(mut content: &mut dyn Read, size: u64) -> io::Result<Self> {
        let (offset, mut bytes) = (size.saturating_sub(imports::LONGEST_END), Vec::new());
        discard(&mut content, offset)?;
        content.read_to_end(&mut bytes)?;
        Ok(Self { offset, bytes })
    }
}

impl RandomAccess for End {
    fn size(&self) -> io::Result<u64> {
        Ok(self.offset + self.bytes.len() as u64)
    }

    fn read_exactly(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let start = (offset.checked_sub(self.offset)).and_then(|start| usize::try_from(start).ok());
        let rest = start.and_then(|start| self.bytes.get(start..));
        rest.ok_or(io::ErrorKind::UnexpectedEof)?.read_exact(buffer)
    }
}
