//! `distproof completions` and `distproof man-pages`, both made from the argument definitions.

use std::path::PathBuf;

use clap::CommandFactory;

use super::Exit;
use super::terminal::Terminal;
use crate::error::{During, Result};

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  distproof completions bash > ~/.local/share/bash-completion/completions/distproof"
)]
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
    terminal.output(|out| out.write_all(&script)).map(|()| Exit::Success)
}

pub(super) fn man_pages(ManPages { folder }: &ManPages) -> Result<Exit> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(super::Arguments::command(), folder))
        .during("write in", folder)?;
    Ok(Exit::Success)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_an_example_of_itself() {
        let mut open = vec![("distproof".to_owned(), super::super::Arguments::command())];
        while let Some((name, command)) = open.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("Example") && help.contains(&name), "{name} has no example");
            open.extend(
                command
                    .get_subcommands()
                    .filter(|inner| !inner.is_hide_set())
                    .map(|inner| (format!("{name} {}", inner.get_name()), inner.clone())),
            );
        }
    }
}
