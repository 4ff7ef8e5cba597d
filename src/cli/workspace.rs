//! `--store`, and opening the store that a command works with.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::terminal::Terminal;
use crate::messages::error::{During, Result};
use crate::messages::progress::Progress;
use crate::retain::s3::{Address, S3};
use crate::store::{Access, Form, Store};
use crate::verify::bundle::BLOBS;

/// In seconds.
pub(super) const DEFAULT_TIMEOUT: u64 = 30;

#[derive(clap::Args)]
pub(super) struct StoreChoice {
    /// The store: a folder in place of the usual one, or a team's s3://BUCKET/PREFIX behind it
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX")]
    store: Option<PathBuf>,
}

/// The store for one run.
pub(super) struct Workspace {
    pub(super) store: Store,
    /// Holds the store when the usual one cannot be written.
    _temporary: Option<tempfile::TempDir>,
}

/// Whether the evidence has to outlast the command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lifetime {
    Lasting,
    ThisRun,
}

/// The bucket that a path on the command line stands for, if it does.
pub(super) fn bucket_at(path: &Path, timeout: Duration) -> Result<Option<S3>> {
    let address = Address::parse(&path.to_string_lossy())?;
    address
        .map(|address| S3::new(&address, timeout))
        .transpose()
}

impl StoreChoice {
    pub(super) fn open(&self, access: Access, terminal: &Terminal) -> Result<Workspace> {
        let timeout = Duration::from_secs(DEFAULT_TIMEOUT);
        Workspace::open(
            self.store.as_deref(),
            Lifetime::Lasting,
            (access, timeout),
            terminal,
        )
    }

    pub(super) fn path(&self) -> Option<&Path> {
        self.store.as_deref()
    }
}

impl Workspace {
    pub(super) fn open(
        choice: Option<&Path>,
        lifetime: Lifetime,
        (access, timeout): (Access, Duration),
        terminal: &Terminal,
    ) -> Result<Self> {
        let bucket = choice
            .map(|path| bucket_at(path, timeout))
            .transpose()?
            .flatten();
        let named_folder = choice.filter(|_| bucket.is_none());
        let folder = match named_folder {
            // As for `replay`, the folder that DISTPROOF_HOME names will do.
            Some(home) if home.join("store").join(BLOBS).is_dir() => Ok(home.join("store")),
            Some(folder) => Ok(folder.to_owned()),
            None => Store::default_folder(),
        };
        let may_be_temporary =
            named_folder.is_none() && (lifetime == Lifetime::ThisRun || bucket.is_some());
        let (store, temporary) = match folder
            .and_then(|folder| Store::open(&folder, access, terminal))
        {
            Ok(store) => (store, None),
            Err(error) if may_be_temporary => {
                terminal.notice(&format!(
                    "{}; evidence is not kept for later runs. Set DISTPROOF_HOME to a folder that \
                     can be written.",
                    error.cause()
                ));
                let temporary = tempfile::tempdir().during("write in", &std::env::temp_dir())?;
                (
                    Store::open(temporary.path(), access, terminal)?,
                    Some(temporary),
                )
            }
            Err(error) => return Err(error),
        };
        let store = match bucket {
            Some(bucket) => store.in_front_of(Box::new(bucket)),
            None => store,
        };
        Ok(Self {
            store,
            _temporary: temporary,
        })
    }

    /// The form in which a bundle can be written without risk, once its evidence has been kept. A
    /// runner's own store may be gone in a minute, so a thin bundle needs the bucket to have it all.
    pub(super) fn safe_form(&self, asked_for: Form, terminal: &Terminal) -> Form {
        self.store.report_on_bucket(terminal);
        if asked_for == Form::Thin && self.store.has_unshared_evidence() {
            terminal.notice(
                "the bundle is written whole, since the shared store may lack its evidence",
            );
            return Form::Whole;
        }
        asked_for
    }

    /// For people, and for `--store`.
    pub(super) fn place(&self) -> String {
        let folder = || self.store.folder().to_string_lossy().into_owned();
        self.store
            .bucket_address()
            .map_or_else(folder, str::to_owned)
    }
}

impl Lifetime {
    pub(super) fn of(form: Form) -> Self {
        match form {
            Form::Thin => Self::Lasting,
            Form::Whole => Self::ThisRun,
        }
    }
}
