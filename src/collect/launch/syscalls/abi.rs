//! The numbers of the watched system calls, for each way of entering the kernel.

/// x32 uses the numbers of x86-64, and some of its own from 512 on, with this bit set.
pub(super) const X32: u32 = 0x4000_0000;
/// `epoll_wait` and `epoll_pwait` on x86-64.
pub(in crate::collect) const EPOLL: [u32; 2] = [232, 281];

/// Calls that take the same arguments share a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Name {
    Mmap,
    /// i386's first `mmap`, whose arguments are in memory.
    OldMmap,
    Mprotect,
    Munmap,
    Mremap,
    RemapFilePages,
    Madvise,
    ProcessMadvise,
    Shmat,
    /// i386's one call for all of System V IPC.
    Ipc,
    Uselib,
    IoUringSetup,
    IoUringEnter,
    Prctl,
    Personality,
    Clone,
    Clone3,
    Execve,
    Exit,
    ExitGroup,
    Wait4,
    Waitid,
    /// `rt_sigaction`, with the flags after the handler.
    Sigaction,
    /// The 32-bit `sigaction`, with the mask before the flags.
    OldSigaction,
    Signal,
    Ptrace,
    Seccomp,
    EpollWait,
    Open,
    OpenAt,
    OpenAt2,
    Creat,
    OpenByHandle,
    ReadLink,
    ReadLinkAt,
    Mkdir,
    MkdirAt,
    /// All forms of `rename` and `link`, whose arguments are not read.
    Relink,
    Umount,
}

pub(super) struct Abi {
    /// `AUDIT_ARCH_*`.
    pub(super) id: u32,
    pub(super) calls: &'static [(Name, &'static [u32])],
}

impl Abi {
    pub(super) fn is_64_bit(&self) -> bool {
        self.id & 0x8000_0000 != 0
    }

    pub(super) fn name_of(&self, number: u32) -> Option<Name> {
        self.calls
            .iter()
            .find(|(_, numbers)| numbers.contains(&(number & !X32)))
            .map(|(name, _)| *name)
    }
}

#[rustfmt::skip]
pub(super) const ABIS: &[Abi] = {
    use Name::*;
    if cfg!(target_arch = "x86_64") {
        &[
            Abi { id: 0xc000_003e, calls: &[
                (Mmap, &[9]), (Mprotect, &[10, 329]), (Munmap, &[11]), (Mremap, &[25]),
                (RemapFilePages, &[216]), (Madvise, &[28]), (ProcessMadvise, &[440]),
                (Shmat, &[30]), (Uselib, &[134]), (IoUringSetup, &[425]), (IoUringEnter, &[426]),
                (Prctl, &[157]), (Personality, &[135]), (Clone, &[56]), (Clone3, &[435]),
                (Execve, &[59, 322, 520, 545]), (Exit, &[60]), (ExitGroup, &[231]), (Wait4, &[61]),
                (Waitid, &[247, 529]), (Sigaction, &[13, 512]), (Ptrace, &[101, 521]),
                (Seccomp, &[317]), (EpollWait, &EPOLL),
                (Open, &[2]), (OpenAt, &[257]), (OpenAt2, &[437]), (Creat, &[85]),
                (OpenByHandle, &[304]), (ReadLink, &[89]), (ReadLinkAt, &[267]), (Mkdir, &[83]),
                (MkdirAt, &[258]), (Relink, &[82, 264, 316, 86, 265]), (Umount, &[166]),
            ] },
            Abi { id: 0x4000_0003, calls: &[
                (Mmap, &[192]), (OldMmap, &[90]), (Mprotect, &[125, 380]), (Munmap, &[91]),
                (Mremap, &[163]), (RemapFilePages, &[257]), (Madvise, &[219]),
                (ProcessMadvise, &[440]), (Shmat, &[397]), (Ipc, &[117]), (Uselib, &[86]),
                (IoUringSetup, &[425]), (IoUringEnter, &[426]), (Prctl, &[172]),
                (Personality, &[136]), (Clone, &[120]), (Clone3, &[435]), (Execve, &[11, 358]),
                (Exit, &[1]), (ExitGroup, &[252]), (Wait4, &[7, 114]), (Waitid, &[284]),
                (Sigaction, &[174]), (OldSigaction, &[67]), (Signal, &[48]), (Ptrace, &[26]),
                (Seccomp, &[354]),
                (Open, &[5]), (OpenAt, &[295]), (OpenAt2, &[437]), (Creat, &[8]),
                (OpenByHandle, &[342]), (ReadLink, &[85]), (ReadLinkAt, &[305]), (Mkdir, &[39]),
                (MkdirAt, &[296]), (Relink, &[38, 302, 353, 9, 303]), (Umount, &[22, 52]),
            ] },
        ]
    } else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
        &[
            Abi { id: 0xc000_00b7, calls: &[
                (Mmap, &[222]), (Mprotect, &[226, 288]), (Munmap, &[215]), (Mremap, &[216]),
                (RemapFilePages, &[234]), (Madvise, &[233]), (ProcessMadvise, &[440]),
                (Shmat, &[196]), (IoUringSetup, &[425]), (IoUringEnter, &[426]), (Prctl, &[167]),
                (Personality, &[92]), (Clone, &[220]), (Clone3, &[435]), (Execve, &[221, 281]),
                (Exit, &[93]), (ExitGroup, &[94]), (Wait4, &[260]), (Waitid, &[95]),
                (Sigaction, &[134]), (Ptrace, &[117]), (Seccomp, &[277]),
                (OpenAt, &[56]), (OpenAt2, &[437]), (OpenByHandle, &[265]), (ReadLinkAt, &[78]),
                (MkdirAt, &[34]), (Relink, &[38, 276, 37]), (Umount, &[39]),
            ] },
            Abi { id: 0x4000_0028, calls: &[
                (Mmap, &[192]), (Mprotect, &[125, 394]), (Munmap, &[91]), (Mremap, &[163]),
                (RemapFilePages, &[253]), (Madvise, &[220]), (ProcessMadvise, &[440]),
                (Shmat, &[305]), (Uselib, &[86]), (IoUringSetup, &[425]), (IoUringEnter, &[426]),
                (Prctl, &[172]), (Personality, &[136]), (Clone, &[120]), (Clone3, &[435]),
                (Execve, &[11, 387]), (Exit, &[1]), (ExitGroup, &[248]), (Wait4, &[114]),
                (Waitid, &[280]), (Sigaction, &[174]), (OldSigaction, &[67]), (Ptrace, &[26]),
                (Seccomp, &[383]),
                (Open, &[5]), (OpenAt, &[322]), (OpenAt2, &[437]), (Creat, &[8]),
                (OpenByHandle, &[371]), (ReadLink, &[85]), (ReadLinkAt, &[332]), (Mkdir, &[39]),
                (MkdirAt, &[323]), (Relink, &[38, 329, 382, 9, 330]), (Umount, &[52]),
            ] },
        ]
    } else {
        &[]
    }
};
