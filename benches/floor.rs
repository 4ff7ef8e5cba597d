//! The least that a replay can cost: it only decompresses and hashes, on all cores. `speed.py` runs it.
//!
//! Each argument is `PATH` for a file to hash, `PATH.zst` for one to decompress and hash, or
//! `PATH:OFFSET:SKIPPED:HASHED` for the xz stream at an offset, of which so many bytes are only
//! decompressed, and so many more are hashed too.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use rayon::prelude::*;
use sha2::{Digest, Sha256};

fn open(job: &str) -> io::Result<Box<dyn Read>> {
    let number = |text: &str| text.parse::<u64>().map_err(io::Error::other);
    Ok(match job.split(':').collect::<Vec<_>>()[..] {
        [path, offset, skipped, hashed] => {
            let mut file = BufReader::with_capacity(128 << 10, File::open(path)?);
            file.seek(SeekFrom::Start(number(offset)?))?;
            let mut stream = liblzma::bufread::XzDecoder::new(file);
            io::copy(&mut stream.by_ref().take(number(skipped)?), &mut io::sink())?;
            Box::new(stream.take(number(hashed)?))
        }
        _ if job.ends_with(".zst") => Box::new(zstd::Decoder::new(File::open(job)?)?),
        _ => Box::new(File::open(job)?),
    })
}

fn hash(job: String) -> io::Result<()> {
    let (mut reader, mut hasher, mut buffer) = (open(&job)?, Sha256::new(), vec![0; 128 << 10]);
    while let length @ 1.. = reader.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    println!("{}  {job}", hex::encode(hasher.finalize()));
    Ok(())
}

fn main() -> io::Result<()> {
    let jobs: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with("--"))
        .collect();
    jobs.into_iter().par_bridge().try_for_each(hash)
}
