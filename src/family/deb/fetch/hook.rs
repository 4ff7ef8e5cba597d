//! The hook through which apt hands over each archive before it installs it, while the metadata
//! that vouches for it is still on disk.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use percent_encoding::percent_decode_str;

use super::gather::gather;
use super::places::Places;
use crate::family::deb::prove::{FAMILY, package};
use crate::messages::error::{During, Error, Result};
use crate::messages::text::shell_word;
use crate::resources::disk::{self, Existing};
use crate::retain::{self, Goal, Hook, Purview, Request};
use crate::verify::bundle::Gap;
use crate::verify::observation::{Observation, Package, Root, SubjectKind};
use crate::verify::trust::Trust;

const FILE: &str = "90distproof";
const MARK: &str = "// Written by `distproof hook install`; `distproof hook remove` deletes it.";
/// apt looks a hook's options up under the first word of its command, which must not be a path
/// that may hold spaces.
const FIRST_WORD: &str = "distproof_hook=1";

pub(super) struct AptHook;

impl Hook for AptHook {
    fn install(&self, store: &Path) -> Result<PathBuf> {
        let (path, _) = own_file()?;
        disk::write(&path, configuration(store)?.as_bytes(), Existing::Replace)?;
        Ok(path)
    }

    fn remove(&self) -> Result<Option<PathBuf>> {
        let (path, true) = own_file()? else {
            return Ok(None);
        };
        std::fs::remove_file(&path).during("delete", &path)?;
        Ok(Some(path))
    }

    fn run(&self, input: &[u8], trust: Trust<'_>, request: &Request<'_>) -> Result<Vec<Gap>> {
        let Installation {
            places,
            packages,
            archives,
        } = Installation::read(&String::from_utf8_lossy(input))?;
        if archives.is_empty() {
            return Ok(Vec::new());
        }
        let goal = Goal {
            observation: &packages,
            purview: Purview::Packages,
            is_own_package: vec![true; archives.len()],
        };
        let retained = gather(
            &goal,
            trust,
            &Request {
                from: &archives,
                ..*request
            },
            Some(&places),
        )?;
        retain::record_as_installed(retained, &packages, request)
    }

    fn package_manager(&self) -> &'static str {
        "apt"
    }
}

/// The hook's file in apt's configuration, and whether it exists. Another's file of that name is an
/// error.
fn own_file() -> Result<(PathBuf, bool)> {
    let path = places(&[])?.configuration.join(FILE);
    match std::fs::read(&path) {
        Ok(text) if text.starts_with(MARK.as_bytes()) => Ok((path, true)),
        Ok(_) => Err(Error::new(
            format!("{} was not written by distproof", path.display()),
            "Move it away first.",
        )),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok((path, false)),
        Err(error) => Err(Error::io("read", &path, &error)),
    }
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
        "{FIRST_WORD} {} hook run {} || {{ echo 'W: distproof kept no evidence for this \
         installation' >&2; cat >/dev/null; }}; true",
        quoted(&program)?,
        quoted(store)?
    );
    Ok(format!(
        "{MARK}\n\
         DPkg::Pre-Install-Pkgs:: \"{command}\";\n\
         DPkg::Tools::Options::{FIRST_WORD}::Version \"3\";\n"
    ))
}

/// What apt is about to install.
struct Installation {
    places: Places,
    packages: Observation,
    archives: Vec<PathBuf>,
}

impl Installation {
    /// Reads version 3 of the protocol in apt.conf(5): the configuration, an empty line, and a line
    /// for each action.
    fn read(input: &str) -> Result<Self> {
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

        let mut packages = Observation::empty(SubjectKind::Root, Timestamp::now());
        let architecture =
            settings().find_map(|line| line.strip_prefix("APT::Architecture=").map(str::to_owned));
        packages.roots.push(Root {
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
                packages.packages.push(Package {
                    family: Some(FAMILY.to_owned()),
                    ..Package::new(archives.len(), 0, identity)
                });
                archives.push(PathBuf::from(archive));
            }
        }
        Ok(Self {
            places,
            packages,
            archives,
        })
    }
}
