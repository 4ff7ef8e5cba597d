//! Telling whether a thread still runs the program that it ran before.

use std::io;
use std::os::unix::fs::FileExt;

use crate::collect::mapped::DELETED;
use crate::collect::process::Thread;

const AT_RANDOM: u64 = 25;
const AT_EXECFN: u64 = 31;

#[derive(Clone)]
pub(super) struct Program {
    /// The auxiliary vector and the executable's name, which change only with an exec.
    auxv: Vec<u8>,
    executable: Vec<u8>,
    /// The random bytes that each exec draws. Without address randomisation, nothing else shows
    /// that a program has run itself again.
    random: Option<[u8; 16]>,
}

impl Program {
    pub(super) fn of(thread: &Thread) -> io::Result<Self> {
        let name = thread.link("exe")?;
        let executable = name.strip_suffix(DELETED).unwrap_or(&name).to_vec();
        Ok(Self {
            auxv: thread.read("auxv")?,
            executable,
            random: None,
        })
    }

    /// Notes the random bytes, which cost too much to read unless an exec is coming.
    pub(super) fn mark(&mut self, thread: &Thread) {
        self.random = self.random_bytes(thread);
    }

    /// A thread that has become unreadable counts as running another.
    pub(super) fn runs_in(&self, thread: &Thread) -> bool {
        Self::of(thread).is_ok_and(|now| now.auxv == self.auxv && now.executable == self.executable)
            && (self.random.is_none() || self.random == self.random_bytes(thread))
    }

    /// The name that was given to exec.
    pub(super) fn executed_name(&self, thread: &Thread) -> Option<Vec<u8>> {
        let mut name = vec![0; libc::PATH_MAX as usize];
        thread
            .open_file("mem")
            .ok()?
            .read_at(&mut name, self.entry(AT_EXECFN)?)
            .ok()?;
        name.truncate(memchr::memchr(0, &name)?);
        Some(name)
    }

    fn random_bytes(&self, thread: &Thread) -> Option<[u8; 16]> {
        let mut bytes = [0; 16];
        thread
            .open_file("mem")
            .ok()?
            .read_exact_at(&mut bytes, self.entry(AT_RANDOM)?)
            .ok()?;
        Some(bytes)
    }

    /// From the auxiliary vector of a 64-bit or a 32-bit program.
    fn entry(&self, wanted: u64) -> Option<u64> {
        let wide = self
            .auxv
            .as_chunks::<8>()
            .0
            .iter()
            .map(|word| u64::from_ne_bytes(*word))
            .collect::<Vec<_>>();
        let narrow = self
            .auxv
            .as_chunks::<4>()
            .0
            .iter()
            .map(|word| u32::from_ne_bytes(*word).into())
            .collect();
        let find = |words: &Vec<u64>| {
            words
                .as_chunks()
                .0
                .iter()
                .find(|[key, _]| *key == wanted)
                .map(|[_, value]| *value)
        };
        [wide, narrow].iter().find_map(find)
    }
}
