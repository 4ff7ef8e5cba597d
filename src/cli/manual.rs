//! `distproof completions` and `distproof man-pages`, both made from the argument definitions.

use std::fs;
use std::path::{Path, PathBuf};

use clap::CommandFactory;

use super::Exit;
use super::terminal::Terminal;
use crate::messages::error::{During, Result};

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  distproof completions bash > ~/.local/share/bash-completion/completions/distproof")]
pub(super) struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  distproof man-pages ~/.local/share/man/man1")]
pub(super) struct ManPages {
    /// The folder to write them into
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub(super) fn completions(arguments: &Completions, terminal: &Terminal) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(
        arguments.shell,
        &mut super::Arguments::command(),
        env!("CARGO_PKG_NAME"),
        &mut script,
    );
    terminal
        .output(|out| out.write_all(&script))
        .map(|()| Exit::Success)
}

pub(super) fn man_pages(ManPages { folder }: &ManPages) -> Result<Exit> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(super::Arguments::command(), folder))
        .during("write in", folder)?;
    for page in fs::read_dir(folder).during("read", folder)?.flatten() {
        if page
            .file_name()
            .to_string_lossy()
            .starts_with(env!("CARGO_PKG_NAME"))
        {
            rename_extra_section(&page.path())?;
        }
    }
    Ok(Exit::Success)
}

/// clap_mangen puts a command's examples and exit statuses under EXTRA, and lets their lines run
/// together. This calls the section USAGE, and keeps its lines as they are.
fn rename_extra_section(page: &Path) -> Result<()> {
    const EXTRA: &str = "\n.SH EXTRA\n";
    match fs::read_to_string(page) {
        Ok(text) if text.contains(EXTRA) => {
            let text = text
                .replace(EXTRA, "\n.SH USAGE\n.nf\n")
                .replace("\n.SH VERSION", "\n.fi\n.SH VERSION");
            fs::write(page, text).during("write", page)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_an_example_of_itself() {
        let mut pending = vec![("distproof".to_owned(), super::super::Arguments::command())];
        while let Some((name, command)) = pending.pop() {
            let help = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            assert!(
                help.contains("Example") && help.contains(&name),
                "{name} has no example"
            );
            pending.extend(
                command
                    .get_subcommands()
                    .filter(|inner| !inner.is_hide_set())
                    .map(|inner| (format!("{name} {}", inner.get_name()), inner.clone())),
            );
        }
    }
}
