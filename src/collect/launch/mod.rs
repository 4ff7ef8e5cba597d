//! Launching a command and watching its whole process tree. `docs/launching.md` has the user's
//! view.
//!
//! A seccomp filter cannot be removed, and its calls fail once nobody answers them. So the
//! collector starts a second process, the supervisor (`distproof-watch`). That one starts the
//! command, and answers for as long as any descendant lives.
//!
//! Each part imports only from those below it:
//!
//! | part | its job |
//! | --- | --- |
//! | [`collector`] | starts the supervisor, hashes [`declared`] files, [`streams`] and what was [`written`], and passes [`signals`] on |
//! | [`supervisor`] | starts the command, and runs the loop that watches it |
//! | [`capture`] | the three ways of learning what the processes do |
//! | [`child`] | the process that installs the filter and becomes the command |
//! | [`processes`] | what each process has mapped, and whether its code is still the file's |
//! | [`footprint`] | which paths the job changes and depends on, if that is watched |
//! | [`opens`] | which files each process imports and writes, if that is watched |
//! | [`files`] | finds and hashes each file, once for all processes |
//! | [`syscalls`] | which calls are stopped, and what a stopped call is about to do |
//! | [`protocol`], [`user`] | what the collector and the supervisor tell each other |

mod capture;
mod child;
mod collector;
pub(crate) mod declared;
pub(crate) mod descriptors;
mod files;
pub(crate) mod footprint;
mod opens;
mod processes;
mod protocol;
mod scratch;
mod signals;
mod streams;
mod supervisor;
mod syscalls;
mod user;
mod written;

pub(super) use self::collector::observe;
pub(crate) use self::collector::{Request, Results};
pub(crate) use self::streams::Stream;
pub(crate) use self::supervisor::serve_if_asked;
