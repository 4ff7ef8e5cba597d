//! The file that the kernel opens in order to run another.

use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use elf::ElfStream;
use elf::endian::AnyEndian;

use crate::resources::disk;

/// The kernel reads no longer first line.
const FIRST_LINE: usize = 256;

/// The name in a script's `#!` line, or that of an ELF program's loader.
pub(super) fn of(program: &Path) -> Option<Vec<u8>> {
    let (file, mut head) = (disk::open_regular(program).ok()?, Vec::new());
    (&file)
        .take(FIRST_LINE as u64)
        .read_to_end(&mut head)
        .ok()?;
    if let Some(line) = head.strip_prefix(b"#!") {
        let mut words = line.trim_ascii_start().split(u8::is_ascii_whitespace);
        return words.next().map(<[u8]>::to_vec);
    }
    let program = ElfStream::<AnyEndian, _>::open_stream(&file).ok()?;
    let segment = program
        .segments()
        .iter()
        .find(|segment| segment.p_type == elf::abi::PT_INTERP)?;
    let mut name = vec![
        0;
        usize::try_from(segment.p_filesz)
            .ok()?
            .min(libc::PATH_MAX as usize)
    ];
    file.read_exact_at(&mut name, segment.p_offset).ok()?;
    name.split(|byte| *byte == 0).next().map(<[u8]>::to_vec)
}
