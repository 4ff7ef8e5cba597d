//! Making a traced thread's call fail without running it.

#![allow(unsafe_code)]

use std::io;

use rustix::io::Errno;

use super::ptrace::ptrace;

/// The thread must be at a seccomp stop. The kernel skips a call whose number is -1, and returns
/// what the result's register holds.
pub(super) fn refuse(thread: u32, error: Errno) -> io::Result<()> {
    let result = -i64::from(error.raw_os_error());
    if cfg!(target_arch = "x86_64") {
        refuse_on_x86(thread, result)
    } else {
        refuse_on_arm(thread, result)
    }
}

fn refuse_on_x86(thread: u32, result: i64) -> io::Result<()> {
    /// The offsets of `rax` and `orig_rax` among the registers.
    const RESULT: usize = 10 * 8;
    const NUMBER: usize = 15 * 8;
    for (offset, value) in [(NUMBER, -1), (RESULT, result)] {
        // SAFETY: the request takes a number.
        unsafe { ptrace(libc::PTRACE_POKEUSER.into(), thread, offset, value as usize) }?;
    }
    Ok(())
}

fn refuse_on_arm(thread: u32, result: i64) -> io::Result<()> {
    /// `NT_PRSTATUS` and `NT_ARM_SYSTEM_CALL`.
    const GENERAL: usize = 1;
    const NUMBER: usize = 0x404;
    let transfer = |request: i64, set: usize, bytes: &mut [u8]| {
        let mut buffer = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: bytes.len(),
        };
        // SAFETY: the request stays within the buffer that it is given, which outlives it.
        unsafe { ptrace(request, thread, set, &raw mut buffer as usize) }.map(|()| buffer.iov_len)
    };
    let (get, set) = (libc::PTRACE_GETREGSET.into(), libc::PTRACE_SETREGSET.into());
    let mut registers = [0; 34 * 8];
    let length = transfer(get, GENERAL, &mut registers)?.min(registers.len());
    // A 32-bit program has fewer and narrower registers. The first one takes the result.
    let width = if length == registers.len() { 8 } else { 4 };
    registers[..width].copy_from_slice(&result.to_le_bytes()[..width]);
    transfer(set, NUMBER, &mut (-1_i32).to_le_bytes())?;
    transfer(set, GENERAL, &mut registers[..length]).map(drop)
}
