//! `distproof attest`.

mod sign;
mod verify;

use super::Exit;
use super::terminal::Terminal;
use crate::messages::error::Result;

/// Sign a bundle's verdict as an in-toto statement, or check such a signature
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  distproof attest sign run.tar --key key.pem -o run.dsse.json
  distproof attest verify run.dsse.json --key public.pem --bundle run.tar")]
pub(super) enum Command {
    Sign(Box<sign::Arguments>),
    Verify(verify::Arguments),
}

pub(super) fn run(command: &Command, terminal: &Terminal) -> Result<Exit> {
    match command {
        Command::Sign(arguments) => sign::run(arguments, terminal),
        Command::Verify(arguments) => verify::run(arguments, terminal),
    }
}
