//! Finding the `#!` scripts that an exec went through. The kernel maps only their interpreter.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::collect::process::Thread;
use crate::collect::rootfs;
use crate::observation::below;

/// The kernel allows no longer chain of scripts as interpreters, and reads no longer first line.
const MOST_SCRIPTS: usize = 5;
const FIRST_LINE: usize = 256;
const AT_EXECFN: u64 = 31;

/// The name that was given to exec, which the auxiliary vector points to.
fn executed_name(thread: &Thread, auxv: &[u8]) -> Option<Vec<u8>> {
    let wide = auxv.as_chunks::<8>().0.iter().map(|word| u64::from_ne_bytes(*word)).collect::<Vec<_>>();
    let narrow = auxv.as_chunks::<4>().0.iter().map(|word| u32::from_ne_bytes(*word).into()).collect();
    let find = |words: &Vec<u64>| {
        words.as_chunks().0.iter().find(|[key, _]| *key == AT_EXECFN).map(|[_, address]| *address)
    };
    let mut name = vec![0; libc::PATH_MAX as usize];
    thread.open_file("mem").ok()?.read_at(&mut name, [wide, narrow].iter().find_map(find)?).ok()?;
    name.truncate(memchr::memchr(0, &name)?);
    Some(name)
}

/// A handle on what a name means to the thread.
fn find(thread: &Thread, name: &[u8]) -> Option<File> {
    let own: [(&[u8], &[u8]); 4] = [
        (b"/dev/fd/", b"fd/"),
        (b"/dev/stdin", b"fd/0"),
        (b"/proc/self/", b""),
        (b"/proc/thread-self/", b""),
    ];
    if let Some(inside) =
        own.iter().find_map(|(prefix, inside)| Some([inside, name.strip_prefix(*prefix)?].concat()))
    {
        return rootfs::handle(&thread.folder, inside).ok();
    }
    let root = thread.root().ok()?;
    if name.starts_with(b"/") {
        return root.find(name).ok();
    }
    let folder = [thread.link("cwd").ok()?, b"/".to_vec()].concat();
    root.find(&[below(&folder, &root.path.0).unwrap_or(&folder), name].concat()).ok()
}

/// Handles on the scripts, the outermost first; and the name of one that could not be found.
pub(super) fn of(thread: &Thread, auxv: &[u8]) -> (Vec<File>, Option<Vec<u8>>) {
    let (mut scripts, mut next) = (Vec::new(), executed_name(thread, auxv));
    while let Some(name) = next.take().filter(|_| scripts.len() < MOST_SCRIPTS) {
        let Some(handle) = find(thread, &name) else {
            // The kernel hands an interpreter the script's name, after its own.
            let arguments = thread.read("cmdline").unwrap_or_default();
            let mut arguments = arguments.split(|byte| *byte == 0).take(2 * MOST_SCRIPTS + 1);
            let is_script = arguments.next() != Some(&name) && arguments.any(|argument| argument == name);
            return (scripts, is_script.then_some(name));
        };
        let mut line = [0; FIRST_LINE];
        let length = rootfs::reopen(&handle).and_then(|file| file.read_at(&mut line, 0)).unwrap_or(0);
        if let Some(rest) = line[..length].strip_prefix(b"#!") {
            next = rest.trim_ascii_start().split(u8::is_ascii_whitespace).next().map(<[u8]>::to_vec);
            scripts.push(handle);
        }
    }
    (scripts, None)
}
