//! The `distproof` command.

fn main() -> std::process::ExitCode {
    distproof::command_line()
}
