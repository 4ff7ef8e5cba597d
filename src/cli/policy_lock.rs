//! `distproof policy lock`.

use std::path::PathBuf;

use super::terminal::Terminal;
use super::{Exit, existing};
use crate::collect::folder_list;
use crate::messages::error::Result;
use crate::messages::text::{counted, shell_word};
use crate::resources::disk;

/// List the files of a folder with their hashes, to use as a lock
#[derive(clap::Args)]
#[command(after_help = "\
The list is in the format of sha256sum, and its first line names the folder. It approves the files
as they are now, so make it from an installation that you trust. Links and cached bytecode are left
out.

Example:
  distproof policy lock ~/.pyenv/versions/3.11.7 -o python.sha256
  distproof check --lock python.sha256 --lock uv.lock -- pytest")]
pub(super) struct Arguments {
    /// A folder such as that of a toolchain
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Where to write the list [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace an existing file
    #[arg(long, requires = "output")]
    force: bool,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let (output, existing) = (arguments.output.as_deref(), existing(arguments.force));
    output.map(|output| existing.check(output)).transpose()?;
    let list = folder_list::list(&arguments.folder, output, terminal)?;
    terminal.clear();
    let Some(output) = output else {
        terminal.output(|out| out.write_all(&list.text))?;
        return Ok(Exit::Success);
    };
    disk::write(output, &list.text, existing)?;
    terminal.say(&format!(
        "Wrote {}, with {} under {}. Pass it with --lock, or name it in a [[lock]] of the policy.",
        shell_word(&output.to_string_lossy()),
        counted(list.files, "file"),
        list.folder.display()
    ));
    Ok(Exit::Success)
}
