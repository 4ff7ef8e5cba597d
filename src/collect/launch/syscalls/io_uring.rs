//! Reading what a process asks of io_uring, whose requests run without a system call to stop.

use std::fs;

use crate::verify::observation::Capture;

/// A flag of `io_uring_enter`. The descriptor is then a position in a table that `/proc` omits.
const REGISTERED_RING: u64 = 1 << 4;

/// Whether the requests that `io_uring_enter` is about to submit could take a patch away unseen.
/// `madvise` can discard it. Under `notify`, `waitid` can collect a child that was never found.
pub(super) fn may_hide_patches(tid: u32, arguments: &[u64; 6], capture: Capture) -> bool {
    let [descriptor, count, _, flags, ..] = *arguments;
    let fdinfo = fs::read(format!("/proc/{tid}/fdinfo/{}", descriptor as u32)).unwrap_or_default();
    let fdinfo = String::from_utf8_lossy(&fdinfo);
    let Some(requests) = queued_requests(&fdinfo) else {
        return true;
    };
    let hides_patches = |opcode: &&str| match *opcode {
        // Older kernels print the number.
        "MADVISE" | "25" => true,
        "WAITID" => capture == Capture::Notify,
        _ => false,
    };
    flags & REGISTERED_RING != 0
        || requests.len() < count as u32 as usize
        || requests.iter().any(hides_patches)
}

/// The opcodes that the kernel will take next; `None` if `fdinfo` may list others.
///
/// It lists the queue from a head that the process can overwrite, while the kernel submits from
/// its own copy of that head.
fn queued_requests(fdinfo: &str) -> Option<Vec<&str>> {
    let field = |name: &str| {
        fdinfo
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .map(str::trim)
    };
    let opcodes = fdinfo
        .lines()
        .filter_map(|line| line.split_once(": opcode:")?.1.split(',').next());
    (field("SqHead:")? == field("CachedSqHead:")?).then(|| opcodes.collect())
}
