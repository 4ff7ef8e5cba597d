//! Splitting a batch among several machines.

use std::fmt;
use std::str::FromStr;

use crate::encoding::digest::Digest;

/// One of `count` parts. A bundle's part depends only on its own name, so it stays the same as the
/// archive grows.
#[derive(Clone, Copy)]
pub(crate) struct Shard {
    /// From 1.
    number: u64,
    count: u64,
}

impl Shard {
    pub(crate) fn has(self, name: &[u8]) -> bool {
        let start = Digest::of(name)
            .bytes()
            .first_chunk()
            .copied()
            .unwrap_or_default();
        u64::from_be_bytes(start) % self.count + 1 == self.number
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (number, count) = text.split_once('/')?;
            let (number, count) = (number.trim().parse().ok()?, count.trim().parse().ok()?);
            (1..=count)
                .contains(&number)
                .then_some(Self { number, count })
        };
        parse().ok_or("give I/N, such as 1/8; I counts from 1 to N")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}
