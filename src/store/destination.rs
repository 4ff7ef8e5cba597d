//! Writing a bundle under a temporary name, and renaming it once it is whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::encoding::compression::Compression;
use crate::messages::error::{During, Error, Result};
use crate::resources::disk::{self, Existing};
use crate::verify::bundle::{
    BLOBS, Bundle, COMPRESSED, Location, MANIFEST, OBSERVATION, POLICY, VERDICT,
};

/// Where and in which form a bundle is to be written.
pub(crate) struct Destination {
    path: PathBuf,
    existing: Existing,
    form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// With all its evidence.
    Whole,
    /// Its evidence stays in the store.
    Thin,
}

/// What `check` concluded, and under what.
pub(crate) struct Conclusion<'a> {
    pub(crate) verdict: &'a [u8],
    pub(crate) policy: &'a str,
}

impl Destination {
    /// Fails at once if writing there would be refused.
    pub(crate) fn new(path: &Path, existing: Existing, form: Form) -> Result<Self> {
        if path.starts_with("s3:") {
            return Err(Error::new(
                format!(
                    "{} is in a bucket, and a bundle is written to disk",
                    path.display()
                ),
                "Name a local path, and copy the bundle with your own tool. --store takes the evidence.",
            ));
        }
        let path: PathBuf = path.components().collect();
        existing.check(&path)?;
        let name = path.to_string_lossy().to_lowercase();
        if Compression::split(&name).1 != Compression::None
            || name.ends_with(".tgz")
            || name.ends_with(".zip")
        {
            return Err(Error::new(
                format!("{} would not be compressed", path.display()),
                "End the name in .tar for one file; what it holds is compressed already.",
            ));
        }
        let is_empty_folder = fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_none());
        let replaceable = match path.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => is_empty_folder || Bundle::is_at(&path),
            Ok(metadata) => metadata.is_file(),
            Err(_) => true,
        };
        if !replaceable {
            return Err(Error::new(
                format!(
                    "{} is not a bundle, so --force does not replace it",
                    path.display()
                ),
                "Choose another name.",
            ));
        }
        Ok(Self {
            path,
            existing,
            form,
        })
    }

    pub(crate) fn in_form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write(&self, bundle: &Bundle, conclusion: Option<Conclusion<'_>>) -> Result<()> {
        let parent = disk::folder_of(&self.path);
        let scratch = disk::temporary(0o700)
            .tempdir_in(parent)
            .during("write in", parent)?;
        let staged = scratch.path().join("new");
        let mut documents = vec![
            (MANIFEST, &bundle.manifest_bytes[..]),
            (OBSERVATION, &bundle.observation_bytes[..]),
        ];
        if let Some(Conclusion { verdict, policy }) = conclusion {
            documents.extend([(VERDICT, verdict), (POLICY, policy.as_bytes())]);
        }
        let is_tar = self
            .path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("tar"));
        let written = if is_tar {
            self.write_tar(&staged, &documents, bundle)
        } else {
            self.write_folder(&staged, &documents, bundle)
        };
        written.during("write", &self.path)?;
        if self.form == Form::Whole {
            check_copy(&staged)?;
        }

        self.existing.check(&self.path)?;
        let previous = scratch.path().join("old");
        let displaced =
            self.existing == Existing::Replace && fs::rename(&self.path, &previous).is_ok();
        let renamed = fs::rename(&staged, &self.path);
        if renamed.is_err() && displaced && fs::rename(&previous, &self.path).is_err() {
            // Better left under its temporary name than lost.
            let _ = scratch.keep();
        }
        renamed.during("write", &self.path)
    }

    fn blobs<'a>(&self, bundle: &'a Bundle) -> Vec<(String, &'a Location)> {
        let blobs = bundle.blobs().iter().filter(|_| self.form == Form::Whole);
        blobs
            .map(|(digest, blob)| {
                (
                    format!(
                        "{BLOBS}/{digest}{}",
                        if blob.is_compressed() { COMPRESSED } else { "" }
                    ),
                    blob,
                )
            })
            .collect()
    }

    fn write_folder(
        &self,
        folder: &Path,
        documents: &[(&str, &[u8])],
        bundle: &Bundle,
    ) -> io::Result<()> {
        fs::create_dir_all(if self.form == Form::Thin {
            folder.to_owned()
        } else {
            folder.join(BLOBS)
        })?;
        let write = |name: &str, content: &mut dyn Read| {
            let mut file = File::create_new(folder.join(name))?;
            io::copy(content, &mut file)?;
            file.sync_all()
        };
        documents
            .iter()
            .try_for_each(|(name, bytes)| write(name, &mut &**bytes))?;
        self.blobs(bundle)
            .par_iter()
            .try_for_each(|(name, blob)| write(name, &mut blob.open_stored()?))
    }

    /// The same bundle always gives the same tar file.
    fn write_tar(
        &self,
        path: &Path,
        documents: &[(&str, &[u8])],
        bundle: &Bundle,
    ) -> io::Result<()> {
        let mut builder = tar::Builder::new(BufWriter::new(File::create_new(path)?));
        let mut append = |name: &str, length: u64, content: &mut dyn Read| {
            let mut header = tar::Header::new_ustar();
            header.set_size(length);
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            builder.append_data(&mut header, name, content)
        };
        documents
            .iter()
            .try_for_each(|(name, bytes)| append(name, bytes.len() as u64, &mut &**bytes))?;
        self.blobs(bundle).iter().try_for_each(|(name, blob)| {
            append(name, blob.stored_length(), &mut blob.open_stored()?)
        })?;
        let mut writer = builder.into_inner()?;
        writer.flush()?;
        writer.get_ref().sync_all()
    }
}

/// A bundle is kept for years, so the copy is read back before it gets its name.
fn check_copy(staged: &Path) -> Result<()> {
    match Bundle::open(staged)?
        .blobs()
        .par_iter()
        .find_first(|(digest, blob)| !blob.holds(**digest))
    {
        Some((digest, _)) => Err(Error::new(
            format!("the blob {digest} changed while it was copied"),
            "Run the command again; if this repeats, check the disk.",
        )),
        None => Ok(()),
    }
}
