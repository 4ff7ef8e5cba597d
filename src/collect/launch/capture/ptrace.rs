//! The `ptrace` system call.

#![allow(unsafe_code)]

use std::ffi::c_long;
use std::io;

/// # Safety
///
/// `data` must be a number or, if the request reads or writes there, the address of a suitable
/// value.
pub(super) unsafe fn ptrace(
    request: i64,
    thread: u32,
    address: usize,
    data: usize,
) -> io::Result<()> {
    // SAFETY: the caller answers for `data`, the only argument that can point into this process.
    match unsafe {
        libc::syscall(
            libc::SYS_ptrace,
            request as c_long,
            c_long::from(thread.cast_signed()),
            address,
            data,
        )
    } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
