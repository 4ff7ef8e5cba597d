//! `distproof hook`: apt hands over each archive before it installs it, while the metadata that
//! vouches for it is still on disk.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use percent_encoding::percent_decode_str;

use super::Exit;
use super::terminal::Terminal;
use crate::family::deb::prove::package;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::messages::text::shell_word;
use crate::resources::disk::{self, Existing};
use crate::retain::{self, Places, Request};
use crate::store::{Access, Store};
use crate::verify::observation::{Observation, Package, Root, SubjectKind};
use crate::verify::proof::Derived;
use crate::verify::trust::{Policy, Purpose, Trust};

const FILE: &str = "90distproof";
const MARK: &str = "// Written by `distproof hook install`; `distproof hook remove` deletes it.";
/// apt looks a hook's options up under the first word of its command, which must not be a path
/// that may hold spaces.
const FIRST_WORD: &str = "distproof_hook=1";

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
    if let Command::Run { store } = command {
        return keep_evidence(store, terminal).map(|()| Exit::Success);
    }
    let path = places(&[])?.configuration.join(FILE);
    let present = match std::fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        Err(error) => return Err(Error::io("read", &path, &error)),
        Ok(text) if text.starts_with(MARK.as_bytes()) => true,
        _ => {
            return Err(Error::new(
                format!("{} was not written by distproof", path.display()),
                "Move it away first.",
            ));
        }
    };
    if matches!(command, Command::Install) {
        let store =
            std::path::absolute(Store::default_folder()?).during("find", Path::new("the store"))?;
        Store::open(&store, Access::Shared, terminal)?;
        disk::write(&path, configuration(&store)?.as_bytes(), Existing::Replace)?;
        terminal.say(&format!(
            "Wrote {}. apt now keeps evidence in {}.",
            path.display(),
            store.display()
        ));
        terminal.say("For what is already installed, run `distproof store sync`.");
    } else if present {
        std::fs::remove_file(&path).during("delete", &path)?;
        terminal.say(&format!("Deleted {}.", path.display()));
    } else {
        terminal.say("The hook is not installed.");
    }
    Ok(Exit::Success)
}

fn places(options: &[String]) -> Result<Places> {
    Places::find(options).ok_or_else(|| {
        Error::new(
            "cannot run apt-config",
            "The hook needs a machine with apt on its PATH.",
        )
    })
}

fn configuration(store: &Path) -> Result<String> {
    let quoted = |path: &Path| {
        // apt's configuration has no way to escape these.
        let text = path.to_str().filter(|text| {
            !text.contains(|character: char| character == '"' || character.is_control())
        });
        text.map(shell_word).ok_or_else(|| {
            Error::new(
                format!("apt cannot be told the path {}", path.display()),
                "Use one without quotation marks or control characters.",
            )
        })
    };
    let program = std::env::current_exe().during("find", Path::new("this program"))?;
    // Whatever happens, apt's input is read to its end and the command succeeds.
    let command = format!(
        "{FIRST_WORD} {} hook run {} || {{ echo 'W: distproof kept no evidence for this installation' >&2; cat >/dev/null; }}; true",
        quoted(&program)?,
        quoted(store)?
    );
    Ok(format!(
        "{MARK}\nDPkg::Pre-Install-Pkgs:: \"{command}\";\nDPkg::Tools::Options::{FIRST_WORD}::Version \"3\";\n"
    ))
}

/// Reads version 3 of the protocol in apt.conf(5): the configuration, an empty line, and a line
/// for each action.
fn keep_evidence(store: &Path, terminal: &Terminal) -> Result<()> {
    let mut input = Vec::new();
    io::stdin()
        .read_to_end(&mut input)
        .during("read", Path::new("standard input"))?;
    let input = String::from_utf8_lossy(&input);
    let (settings, actions) = input
        .strip_prefix("VERSION 3\n")
        .and_then(|rest| rest.split_once("\n\n"))
        .ok_or_else(|| {
            Error::new(
                "apt did not speak version 3 of its hook protocol",
                "Run `distproof hook install` again.",
            )
        })?;
    let settings = || {
        settings
            .lines()
            .map(|line| percent_decode_str(line).decode_utf8_lossy().into_owned())
    };
    let places = places(
        &settings()
            .filter(|line| line.starts_with("Dir::") || line.starts_with("Dir="))
            .collect::<Vec<_>>(),
    )?;

    let mut wanted = Observation::empty(SubjectKind::Root, Timestamp::now());
    let architecture =
        settings().find_map(|line| line.strip_prefix("APT::Architecture=").map(str::to_owned));
    wanted.roots.push(Root {
        path: places.root.as_os_str().as_encoded_bytes().into(),
        architecture,
        ..Root::default()
    });
    let mut archives = Vec::new();
    for action in actions.lines() {
        if let [name, _, _, _, _, version, architecture, _, archive] =
            action.splitn(9, ' ').collect::<Vec<_>>()[..]
            && !archive.starts_with("**")
        {
            let identity = package::normalised(name, version, architecture);
            wanted
                .packages
                .push(Package::new(archives.len(), 0, identity));
            archives.push(PathBuf::from(archive));
        }
    }
    if archives.is_empty() {
        return Ok(());
    }
    let (store, policy) = (
        Store::open(store, Access::Shared, terminal)?,
        Policy::built_in()?,
    );
    let request = Request {
        from: &archives,
        network: None,
        apt: Some(&places),
        store: &store,
        derived: &Derived::default(),
        progress: terminal,
    };
    for gap in retain::sync(
        &wanted,
        Trust::new(&policy, Purpose::Historical, Timestamp::now()),
        &request,
    )? {
        terminal.notice(&format!(
            "distproof kept no evidence for {}: {}",
            gap.package, gap.detail
        ));
    }
    Ok(())
}
