//! `distproof policy init`.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::terminal::Terminal;
use super::{Exit, existing};
use crate::family;
use crate::messages::error::Result;
use crate::messages::text::shell_word;
use crate::report::draft::Draft;
use crate::resources::disk::{self, Existing};
use crate::verify::bundle::Bundle;
use crate::verify::trust::Policy;

/// Draft a commented policy for a person to review; it approves no key by itself
#[derive(clap::Args)]
#[command(after_help = "\
Every key in the draft is commented out. With -o mine.toml, the keys are saved beside the draft in
mine.keys.asc, which approves nothing by itself. Each file that would still block gets a commented
pin or excuse, or is listed with the reason why it gets none.

For a job that was watched with --imports, the draft names the project's lock files, a list for each
toolchain, and one excuse each for the project's own code and for what the job built.

What blocks depends on the [require] table. The draft copies that table from the policy which the
bundle was checked under, or from --require-from.

Examples:
  distproof policy init run.bundle -o audit.toml
  distproof policy init run.bundle -o new.toml --require-from strict.toml
  distproof policy init -o machine.toml")]
pub(super) struct Arguments {
    /// Draft from this bundle's signers and files [default: from the keys that this machine's
    /// package manager trusts]
    #[arg(value_name = "BUNDLE")]
    bundle: Option<PathBuf>,
    /// Copy the requirements of this policy [default: of the one that the bundle stores]
    #[arg(long, value_name = "POLICY")]
    require_from: Option<PathBuf>,
    /// Where to write the draft [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace existing files
    #[arg(long, requires = "output")]
    force: bool,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let existing = existing(arguments.force);
    if let Some(output) = &arguments.output {
        existing.check(output)?;
        existing.check(&keyring_beside(output))?;
    }
    let model = arguments
        .require_from
        .as_ref()
        .map(Policy::load)
        .transpose()?;
    let draft = match &arguments.bundle {
        Some(path) => {
            let home = arguments
                .output
                .as_deref()
                .map_or(Path::new("."), disk::folder_of);
            Draft::from_bundle(&Bundle::open(path)?, model.as_ref(), home)?
        }
        None => Draft::from_keys(family::fetchers().machine_keys(), model.as_ref())?,
    };
    let Some(output) = &arguments.output else {
        let text = draft.text(None, Timestamp::now());
        terminal.output(|out| out.write_all(text.as_bytes()))?;
        return Ok(Exit::Success);
    };
    write(&draft, output, existing)?;
    let name = shell_word(&output.to_string_lossy());
    terminal.say(&format!(
        "Wrote {name}. It approves nothing yet: uncomment what you trust, then run \
         `distproof policy check {name}`."
    ));
    Ok(Exit::Success)
}

fn keyring_beside(policy: &Path) -> PathBuf {
    policy.with_extension("keys.asc")
}

/// Writes the draft, and beside it the keys, if any were found.
fn write(draft: &Draft, output: &Path, existing: Existing) -> Result<()> {
    let (keyring, keyring_path) = (draft.keyring(), keyring_beside(output));
    let mut keyring_name = None;
    if !keyring.is_empty() {
        disk::write(&keyring_path, &keyring, existing)?;
        keyring_name = keyring_path.file_name().map(|name| name.to_string_lossy());
    }
    let text = draft.text(keyring_name.as_deref(), Timestamp::now());
    disk::write(output, text.as_bytes(), existing)
}
