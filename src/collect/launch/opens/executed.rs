//! The symlinks that an exec went through: to the program, to each `#!` interpreter, and to the
//! loader. The kernel opens these files itself.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use elf::ElfStream;
use elf::endian::AnyEndian;

use super::lookup::{End, Lookup};
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::process::Thread;
use crate::collect::rootfs;

/// Five scripts, a program and its loader.
const LONGEST_CHAIN: usize = 7;
const LONGEST_NAME: usize = 256;

pub(super) fn note_links(thread: &Thread, name: Vec<u8>, catalog: &mut Catalog) -> io::Result<()> {
    let mut next = Some(name);
    for _ in 0..LONGEST_CHAIN {
        let Some(name) = next.take() else { break };
        let way = Lookup::of(&name).run(thread, catalog)?;
        if let End::Found(handle) = way.end {
            catalog.note_links_to(thread, &handle.metadata()?, &way.links)?;
            next = rootfs::reopen(&handle).ok().as_ref().and_then(run_by);
        }
    }
    Ok(())
}

/// The name of the interpreter or loader that the kernel starts for the file.
fn run_by(file: &File) -> Option<Vec<u8>> {
    let text_at = |offset: u64| {
        let mut text = vec![0; LONGEST_NAME];
        file.read_at(&mut text, offset).ok().map(|_| text)
    };
    let text = match text_at(0)?.strip_prefix(b"#!") {
        Some(line) => line.trim_ascii_start().to_vec(),
        None => {
            let program = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
            let mut segments = program.segments().iter();
            text_at(
                segments
                    .find(|it| it.p_type == elf::abi::PT_INTERP)?
                    .p_offset,
            )?
        }
    };
    let mut words = text.split(|byte| *byte == 0 || byte.is_ascii_whitespace());
    words.next().map(<[u8]>::to_vec)
}
