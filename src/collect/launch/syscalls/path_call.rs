//! The calls that stop for a job's footprint: all that look at a path, or change what lies there.
//!
//! A call can be both one of these and a [`Call`](super::call::Call).

use super::abi::{ABIS, X32};
use super::call::{Stopped, read_words};
use super::file_call::{CHANGING, NameArgument, OpenFlags};
use crate::collect::Footprint;

pub(in crate::collect) enum PathCall {
    Open(NameArgument, OpenFlags),
    /// It asks what is there. The flag says whether it follows a link at the end.
    Look(NameArgument, bool),
    Execute(NameArgument),
    /// With the folder's descriptor.
    List(u32),
    /// It makes a folder, a link or a special file, and fails if the name is taken.
    Create(NameArgument),
    Remove(NameArgument),
    /// It changes a file's length or mode.
    Alter(NameArgument),
    /// It gives a file the second name.
    Move(NameArgument, NameArgument, Naming),
    /// It reads from descriptor 0.
    ReadInput,
    /// From now on a path may mean another thing to the job than to the watcher.
    Remount,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::collect) enum Naming {
    /// The first name stays, and the call fails if the second is taken.
    Link,
    Rename,
    RenameUnlessTaken,
    Exchange,
}

/// Where a name is among the arguments.
#[derive(Clone, Copy)]
enum At {
    Plain(usize),
    /// After the descriptor at this position.
    After(usize),
}

/// A call's arguments, by their positions.
#[derive(Clone, Copy)]
enum Shape {
    Open(At, usize),
    /// `creat`, which has no flags, and `openat2`, whose flags are in memory.
    Creat,
    OpenAt2,
    Stat(At),
    LinkStat(At),
    /// With flags that may have `AT_SYMLINK_NOFOLLOW`.
    StatAt(usize),
    Execute(At),
    List,
    Create(At),
    Remove(At),
    Alter(At),
    Rename(At, At),
    /// `renameat2`, which has flags.
    RenameAt2,
    Link(At, At),
    Read,
    Remount,
}

/// When the filter stops a call.
pub(super) enum When {
    Always,
    /// If the argument at this position has any of these bits.
    AnyBit(usize, i32),
    FirstIsZero,
}

/// Each shape with its numbers on x86-64, i386, AArch64 and Arm.
#[rustfmt::skip]
const CALLS: &[(Shape, [&[u32]; 4])] = {
    use {At::*, Shape::*};
    &[
        (Open(Plain(0), 1), [&[2], &[5], &[], &[5]]),
        (Open(After(0), 2), [&[257], &[295], &[56], &[322]]),
        (Creat, [&[85], &[8], &[], &[8]]),
        (OpenAt2, [&[437]; 4]),
        // stat, access and chdir; faccessat.
        (Stat(Plain(0)), [&[4, 21, 80], &[18, 106, 195, 33, 12], &[49], &[106, 195, 33, 12]]),
        (Stat(After(0)), [&[269], &[307], &[48], &[334]]),
        // lstat and readlink; readlinkat.
        (LinkStat(Plain(0)), [&[6, 89], &[84, 107, 196, 85], &[], &[107, 196, 85]]),
        (LinkStat(After(0)), [&[267], &[305], &[78], &[332]]),
        // fstatat and faccessat2; statx.
        (StatAt(3), [&[262, 439], &[300, 439], &[79, 439], &[327, 439]]),
        (StatAt(2), [&[332], &[383], &[291], &[397]]),
        (Execute(Plain(0)), [&[59, 520], &[11], &[221], &[11]]),
        (Execute(After(0)), [&[322, 545], &[358], &[281], &[387]]),
        (List, [&[78, 217], &[89, 141, 220], &[61], &[141, 217]]),
        // mkdir and mknod; their forms with a descriptor; symlink; symlinkat.
        (Create(Plain(0)), [&[83, 133], &[39, 14], &[], &[39, 14]]),
        (Create(After(0)), [&[258, 259], &[296, 297], &[34, 33], &[323, 324]]),
        (Create(Plain(1)), [&[88], &[83], &[], &[83]]),
        (Create(After(1)), [&[266], &[304], &[36], &[331]]),
        // unlink and rmdir; unlinkat.
        (Remove(Plain(0)), [&[87, 84], &[10, 40], &[], &[10, 40]]),
        (Remove(After(0)), [&[263], &[301], &[35], &[328]]),
        // truncate and chmod; fchmodat and fchmodat2.
        (Alter(Plain(0)), [&[76, 90], &[92, 193, 15], &[45], &[92, 193, 15]]),
        (Alter(After(0)), [&[268, 452], &[306, 452], &[53, 452], &[333, 452]]),
        (Rename(Plain(0), Plain(1)), [&[82], &[38], &[], &[38]]),
        (Rename(After(0), After(2)), [&[264], &[302], &[38], &[329]]),
        (RenameAt2, [&[316], &[353], &[276], &[382]]),
        (Link(Plain(0), Plain(1)), [&[86], &[9], &[], &[9]]),
        (Link(After(0), After(2)), [&[265], &[303], &[37], &[330]]),
        // read, readv, preadv2, splice, tee, recvfrom and recvmsg.
        (Read, [&[0, 19, 327, 275, 276, 45, 47, 515, 546, 517, 519], &[3, 145, 378, 313, 315, 371, 372], &[63, 65, 286, 76, 77, 207, 212], &[3, 145, 392, 340, 342, 292, 297]]),
        // mount, pivot_root, chroot, setns and move_mount.
        (Remount, [&[165, 155, 161, 308, 429], &[21, 217, 61, 346, 429], &[40, 41, 51, 268, 429], &[21, 218, 61, 375, 429]]),
    ]
};

/// The columns of [`CALLS`], by `AUDIT_ARCH_*`.
const COLUMNS: [u32; 4] = [0xc000_003e, 0x4000_0003, 0xc000_00b7, 0x4000_0028];

fn shapes_of(abi: u32) -> impl Iterator<Item = (u32, Shape)> {
    let column = COLUMNS.iter().position(|known| *known == abi);
    CALLS.iter().flat_map(move |(shape, numbers)| {
        let numbers = column.into_iter().flat_map(|column| numbers[column]);
        numbers.map(|number| (*number, *shape))
    })
}

/// The numbers of the calls that stop for this much of a footprint.
pub(super) fn stops(abi: u32, footprint: Footprint) -> impl Iterator<Item = (u32, When)> {
    shapes_of(abi).filter_map(move |(number, shape)| Some((number, shape.when(footprint)?)))
}

impl Shape {
    fn when(self, footprint: Footprint) -> Option<When> {
        match (footprint, self) {
            (Footprint::Nothing, _) => None,
            (Footprint::Whole, Self::Read) => Some(When::FirstIsZero),
            (Footprint::Whole, _) => Some(When::Always),
            (Footprint::Written, Self::Open(_, flags)) => Some(When::AnyBit(flags, CHANGING)),
            (
                Footprint::Written,
                Self::Creat
                | Self::OpenAt2
                | Self::Create(_)
                | Self::Rename(..)
                | Self::RenameAt2
                | Self::Link(..),
            ) => Some(When::Always),
            (Footprint::Written, _) => None,
        }
    }
}

/// `None` for a call that leaves no trace in this much of a footprint.
pub(in crate::collect) fn decode(stopped: &Stopped, footprint: Footprint) -> Option<PathCall> {
    let (_, shape) = shapes_of(stopped.abi).find(|(number, _)| *number == stopped.number & !X32)?;
    let is_wide = ABIS
        .iter()
        .any(|abi| abi.id == stopped.abi && abi.is_64_bit());
    let arguments = stopped.arguments.map(|argument| {
        if is_wide {
            argument
        } else {
            argument & u64::from(u32::MAX)
        }
    });
    let is_stopped = match shape.when(footprint)? {
        When::Always => true,
        When::AnyBit(position, bits) => arguments[position] as i32 & bits != 0,
        When::FirstIsZero => arguments[0] as u32 == 0,
    };
    let name = |at: At| match at {
        At::Plain(position) => NameArgument::plain(arguments[position]),
        At::After(position) => NameArgument::at(arguments[position], arguments[position + 1]),
    };
    let call = match shape {
        Shape::Open(at, flags) => PathCall::Open(name(at), OpenFlags(arguments[flags] as i32)),
        Shape::Creat => PathCall::Open(name(At::Plain(0)), OpenFlags::OF_CREAT),
        Shape::OpenAt2 => {
            let [flags, _, _, _, resolve] = read_words(stopped.thread, arguments[2])?;
            let name = NameArgument {
                is_confined: u64::from(resolve) & libc::RESOLVE_IN_ROOT != 0,
                ..name(At::After(0))
            };
            PathCall::Open(name, OpenFlags(flags as i32))
        }
        Shape::Stat(at) => PathCall::Look(name(at), true),
        Shape::LinkStat(at) => PathCall::Look(name(at), false),
        Shape::StatAt(flags) => PathCall::Look(
            name(At::After(0)),
            arguments[flags] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
        ),
        Shape::Execute(at) => PathCall::Execute(name(at)),
        Shape::List => PathCall::List(arguments[0] as u32),
        Shape::Create(at) => PathCall::Create(name(at)),
        Shape::Remove(at) => PathCall::Remove(name(at)),
        Shape::Alter(at) => PathCall::Alter(name(at)),
        Shape::Rename(from, to) => PathCall::Move(name(from), name(to), Naming::Rename),
        Shape::RenameAt2 => {
            let naming = match arguments[4] as u32 {
                flags if flags & libc::RENAME_EXCHANGE != 0 => Naming::Exchange,
                flags if flags & libc::RENAME_NOREPLACE != 0 => Naming::RenameUnlessTaken,
                _ => Naming::Rename,
            };
            PathCall::Move(name(At::After(0)), name(At::After(2)), naming)
        }
        Shape::Link(from, to) => PathCall::Move(name(from), name(to), Naming::Link),
        Shape::Read => PathCall::ReadInput,
        Shape::Remount => PathCall::Remount,
    };
    is_stopped.then_some(call)
}
