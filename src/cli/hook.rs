//! `distproof hook`.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Exit;
use super::terminal::Terminal;
use crate::family;
use crate::messages::error::{During, Result};
use crate::messages::progress::Progress;
use crate::retain::{Hook, Request};
use crate::store::{Access, Store};
use crate::verify::proof::Direct;
use crate::verify::trust::{Policy, Purpose, Trust};

/// Make apt keep the evidence for everything that it installs
#[derive(clap::Subcommand)]
#[command(after_help = "\
The evidence goes into the store of the user who installs the hook. A hook that fails warns, and
never stops an installation.

Example:
  distproof hook install")]
pub(super) enum Command {
    /// Add the hook to apt's configuration
    #[command(after_help = "Example:\n  sudo distproof hook install")]
    Install,
    /// Take it out again; the store is left as it is
    #[command(after_help = "Example:\n  sudo distproof hook remove")]
    Remove,
    #[command(hide = true)]
    Run { store: PathBuf },
}

pub(super) fn run(command: &Command, terminal: &Terminal) -> Result<Exit> {
    for hook in family::ALL.iter().filter_map(|family| family.hook()) {
        match command {
            Command::Install => install(hook, terminal)?,
            Command::Remove => match hook.remove()? {
                Some(path) => terminal.say(&format!("Deleted {}.", path.display())),
                None => terminal.say("The hook is not installed."),
            },
            Command::Run { store } => keep_evidence(hook, store, terminal)?,
        }
    }
    Ok(Exit::Success)
}

fn install(hook: &dyn Hook, terminal: &Terminal) -> Result<()> {
    let store =
        std::path::absolute(Store::default_folder()?).during("find", Path::new("the store"))?;
    Store::open(&store, Access::Shared, terminal)?;
    let (path, manager) = (hook.install(&store)?, hook.package_manager());
    terminal.say(&format!(
        "Wrote {}. {manager} now keeps evidence in {}.",
        path.display(),
        store.display()
    ));
    terminal.say("For what is already installed, run `distproof store sync`.");
    Ok(())
}

fn keep_evidence(hook: &dyn Hook, store: &Path, terminal: &Terminal) -> Result<()> {
    let mut input = Vec::new();
    io::stdin()
        .read_to_end(&mut input)
        .during("read", Path::new("standard input"))?;
    let (store, policy) = (
        Store::open(store, Access::Shared, terminal)?,
        Policy::built_in()?,
    );
    let trust = Trust::new(&policy, Purpose::Historical, Timestamp::now());
    for gap in hook.run(&input, trust, &Request::offline(&store, &Direct, terminal))? {
        terminal.notice(&format!(
            "distproof kept no evidence for {}: {}",
            gap.package, gap.detail
        ));
    }
    Ok(())
}
