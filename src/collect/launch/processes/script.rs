//! Finding the `#!` scripts that an exec went through. The kernel maps only their interpreter.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::collect::process::Thread;
use crate::collect::rootfs;
use crate::verify::observation::below;

/// The kernel allows no longer chain of scripts as interpreters, and reads no longer first line.
const MAX_SCRIPTS: usize = 5;
const FIRST_LINE: usize = 256;

/// A handle on what a name means to the thread.
fn find(thread: &Thread, name: &[u8]) -> Option<File> {
    let own: [(&[u8], &[u8]); 4] = [
        (b"/dev/fd/", b"fd/"),
        (b"/dev/stdin", b"fd/0"),
        (b"/proc/self/", b""),
        (b"/proc/thread-self/", b""),
    ];
    if let Some(inside) = own
        .iter()
        .find_map(|(prefix, inside)| Some([inside, name.strip_prefix(*prefix)?].concat()))
    {
        return rootfs::handle(&thread.folder, inside).ok();
    }
    let root = thread.root().ok()?;
    if name.starts_with(b"/") {
        return root.find(name).ok();
    }
    let folder = [thread.link("cwd").ok()?, b"/".to_vec()].concat();
    root.find(&[below(&folder, &root.path.0).unwrap_or(&folder), name].concat())
        .ok()
}

/// Handles on the scripts, the outermost first; and the name of one that could not be found.
pub(super) fn of(thread: &Thread, executed_name: Option<Vec<u8>>) -> (Vec<File>, Option<Vec<u8>>) {
    let (mut scripts, mut next) = (Vec::new(), executed_name);
    while let Some(name) = next.take().filter(|_| scripts.len() < MAX_SCRIPTS) {
        let Some(handle) = find(thread, &name) else {
            // The kernel hands an interpreter the script's name, after its own.
            let arguments = thread.read("cmdline").unwrap_or_default();
            let mut arguments = arguments.split(|byte| *byte == 0).take(2 * MAX_SCRIPTS + 1);
            let is_script =
                arguments.next() != Some(&name) && arguments.any(|argument| argument == name);
            return (scripts, is_script.then_some(name));
        };
        let mut line = [0; FIRST_LINE];
        let length = rootfs::reopen(&handle)
            .and_then(|file| file.read_at(&mut line, 0))
            .unwrap_or(0);
        if let Some(rest) = line[..length].strip_prefix(b"#!") {
            next = rest
                .trim_ascii_start()
                .split(u8::is_ascii_whitespace)
                .next()
                .map(<[u8]>::to_vec);
            scripts.push(handle);
        }
    }
    (scripts, None)
}
