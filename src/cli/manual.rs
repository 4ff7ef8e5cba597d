//! `distproof completions` and `distproof man-pages`, both made from the argument definitions.

use std::path::PathBuf;

use clap::CommandFactory;

use super::Exit;
use super::terminal::Terminal;
use crate::messages::error::{During, Result};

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
    terminal
        .output(|out| out.write_all(&script))
        .map(|()| Exit::Success)
}

pub(super) fn man_pages(ManPages { folder }: &ManPages) -> Result<Exit> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(super::Arguments::command(), folder))
        .during("write in", folder)?;
    // What follows a command's options is its examples and exit statuses, which clap_mangen calls EXTRA.
    let is_ours = |page: &PathBuf| {
        page.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(env!("CARGO_PKG_NAME")))
    };
    for page in std::fs::read_dir(folder)
        .during("read", folder)?
        .flatten()
        .map(|entry| entry.path())
        .filter(is_ours)
    {
        if let Some(text) = std::fs::read_to_string(&page)
            .ok()
            .filter(|text| text.contains("\n.SH EXTRA\n"))
        {
            std::fs::write(
                &page,
                text.replace("\n.SH EXTRA\n", "\n.SH USAGE\n.nf\n")
                    .replace("\n.SH VERSION", "\n.fi\n.SH VERSION"),
            )
            .during("write", &page)?;
        }
    }
    Ok(Exit::Success)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_an_example_of_itself() {
        let mut open = vec![("distproof".to_owned(), super::super::Arguments::command())];
        while let Some((name, command)) = open.pop() {
            let help = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            assert!(
                help.contains("Example") && help.contains(&name),
                "{name} has no example"
            );
            open.extend(
                command
                    .get_subcommands()
                    .filter(|inner| !inner.is_hide_set())
                    .map(|inner| (format!("{name} {}", inner.get_name()), inner.clone())),
            );
        }
    }
}
