//! Standard error for progress and messages, standard output for results.

use std::collections::HashSet;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

use super::stdout::Stdout;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::messages::text::{printable, without_credentials};

/// Text is wrapped to the terminal's width, within these bounds.
const NARROWEST: usize = 60;
pub(super) const WIDEST: usize = 110;
const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Terminal {
    bar: Mutex<Option<ProgressBar>>,
    /// Each notice is given only once.
    notices_given: Mutex<HashSet<String>>,
    stdout: Stdout,
}

impl Terminal {
    pub(super) fn new() -> Self {
        Self {
            bar: Mutex::default(),
            notices_given: Mutex::default(),
            stdout: Stdout::default(),
        }
    }

    fn bar(&self) -> std::sync::MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn clear(&self) {
        if let Some(bar) = self.bar().take() {
            bar.finish_and_clear();
        }
    }

    fn labelled(&self, style: Style, label: &str, message: &str) {
        // A closed standard error must not change the result.
        let write = || {
            drop(writeln!(
                anstream::stderr(),
                "{style}{label}{style:#}{}",
                printable(&without_credentials(message))
            ))
        };
        match &*self.bar() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    pub(super) fn say(&self, message: &str) {
        self.labelled(Style::new(), "", message);
    }

    pub(super) fn error(&self, error: &Error) {
        self.labelled(AnsiColor::Red.on_default().bold(), "error: ", error.cause());
        self.labelled(Style::new().bold(), " next: ", error.next_step());
    }

    /// The width for wrapping text. Output that does not go to a terminal always has the same one.
    pub(super) fn columns(&self) -> usize {
        let width =
            terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0));
        width
            .filter(|width| *width > 0)
            .map_or(WIDEST, |width| width.clamp(NARROWEST, WIDEST))
    }

    /// Writes a result that is lines of text, which may be foreign.
    pub(super) fn lines(&self, lines: &[String]) -> Result<()> {
        self.output(|out| {
            lines
                .iter()
                .try_for_each(|line| writeln!(out, "{}", printable(line)))
        })
    }

    /// Writes foreign bytes as they are. On a terminal, where they could act, they are shown as text.
    pub(super) fn bytes(&self, bytes: &[u8]) -> Result<()> {
        if io::stdout().is_terminal() {
            let text = crate::messages::text::lossless(bytes);
            return self.lines(&Vec::from_iter(text.lines().map(str::to_owned)));
        }
        self.raw(bytes)
    }

    /// Writes what a command wrote, as the command itself would have.
    pub(super) fn raw(&self, bytes: &[u8]) -> Result<()> {
        let mut out = self.stdout.clone();
        (out.write_all(bytes).and_then(|()| out.flush()))
            .during("write to", "standard output".as_ref())
    }

    /// Writes a result. Styles reach only a terminal.
    ///
    /// An error means that the result could not be rendered. It is no error if standard output
    /// refuses the bytes: the command goes on to write its records and reach its outcome, and
    /// [`Self::lost_output`] reports the loss at the end.
    pub(super) fn output(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        self.clear();
        self.output_beside_progress(write)
    }

    /// As [`Self::output`], for a part of a result: the progress bar stays.
    pub(super) fn output_beside_progress(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let bar = self.bar().clone();
        match bar {
            Some(bar) => bar.suspend(|| self.write(write)),
            None => self.write(write),
        }
    }

    fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        // Stripping the styles cuts the text into many small pieces. The inner buffer saves a
        // system call for each.
        let buffered: Box<dyn Write> =
            Box::new(BufWriter::with_capacity(BUFFER_BYTES, self.stdout.clone()));
        let styled =
            anstream::AutoStream::new(buffered, anstream::AutoStream::choice(&io::stdout()));
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, styled);
        write(&mut out)
            .and_then(|()| out.flush())
            .during("write to", "standard output".as_ref())
    }

    /// Why standard output did not take all that was written to it.
    pub(super) fn lost_output(&self) -> Option<Error> {
        let failure = self.stdout.failure()?;
        let next_step = match failure.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "Free some space on that file system, or send the output elsewhere."
            }
            _ => "Send the output to a file that can be written, or to /dev/null to discard it.",
        };
        Some(Error::new(
            format!("cannot write to standard output: {failure}"),
            next_step,
        ))
    }
}

impl Progress for Terminal {
    fn stage(&self, name: &str, steps: usize) {
        self.clear();
        if !io::stderr().is_terminal() {
            return;
        }
        let template = if steps > 1 {
            "{spinner} {msg} [{bar:30}] {pos}/{len}"
        } else {
            "{spinner} {msg} ({elapsed})"
        };
        let style = ProgressStyle::with_template(template)
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = ProgressBar::new(steps as u64)
            .with_style(style.progress_chars("=> "))
            .with_message(printable(name));
        bar.enable_steady_tick(Duration::from_millis(120));
        *self.bar() = Some(bar);
    }

    fn step(&self) {
        if let Some(bar) = &*self.bar() {
            bar.inc(1);
        }
    }

    fn notice(&self, message: &str) {
        if self
            .notices_given
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(message.to_owned())
        {
            self.labelled(AnsiColor::Yellow.on_default().bold(), "note: ", message);
        }
    }
}
