//! Why a file is unverified: the vocabulary that policies, bundles and verdicts share.

use crate::encoding::names::named_enum;

macro_rules! reasons {
    ($($variant:ident = $name:literal, $meaning:literal, $next_step:literal;)*) => {
        named_enum! {
            pub(crate) enum Reason {
                $($variant = $name,)*
            }
        }

        impl Reason {
            /// What the reason says when nothing more particular is known.
            pub(crate) fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                }
            }

            pub(crate) fn next_step(self) -> &'static str {
                match self {
                    $(Self::$variant => $next_step,)*
                }
            }
        }
    };
}

reasons! {
    ChainBroken = "chain-broken",
        "a link of the chain does not hold",
        "Retain the evidence again from an intact copy of the repository.";
    KeyNotApproved = "key-not-approved",
        "no approved key vouches for the package",
        "Get evidence that an approved key signed, or review the signer and amend the policy; \
         `distproof policy init` drafts one.";
    NotSigned = "not-signed",
        "nobody signed the package",
        "Install a signed build. If you built or reviewed this one, pin each file by hash and \
         path, or excuse it with when = [\"not-signed\"].";
    EvidenceMissing = "evidence-missing",
        "the bundle lacks a blob of the chain",
        "Replay a thin bundle with --store DIR; otherwise complete it with `distproof retain \
         BUNDLE -o NEW`.";
    VersionNotAvailable = "version-not-available",
        "the bundle holds no signed evidence of this version",
        "Supply the package's evidence with --from or --mirror, or upgrade the package.";
    OtherDistribution = "other-distribution",
        "the only evidence is a build of this version for another distribution, release or \
         processor",
        "Retain evidence from the repository that the subject installed from, with --mirror \
         SOURCE or --from PATH.";
    VersionUnknown = "version-unknown",
        "the installed version is not known for certain, and none at hand has these bytes",
        "Finish any interrupted installation and observe again; in a supplied list, add package, \
         version and architecture.";
    ReplacedOnDisk = "replaced-on-disk",
        "the file was replaced or deleted after it was mapped, and no version at hand has its \
         bytes",
        "Restart the process; or, if an earlier version of a package had the file, supply that \
         with --from PATH.";
    Relocated = "relocated",
        "these are signed bytes, but not at the path where their package ships them",
        "If the copy is intended, pin its hash or excuse its path in the policy.";
    NotInArchive = "not-in-archive",
        "the package database claims the path, and the signed archive ships no regular file there",
        "Find out what put the file there; reinstalling the package restores the shipped state.";
    LinkChanged = "link-changed",
        "a link leads elsewhere than its package says",
        "Find out what changed the link; reinstalling the package restores it. If the change is \
         intended, excuse it with when = [\"link-changed\"].";
    ModeChanged = "mode-changed",
        "it has a set-uid or set-gid bit that its archive lacks",
        "Remove the bit with chmod. If installing the package sets it, excuse the file with when \
         = [\"mode-changed\"].";
    Missing = "missing",
        "a package ships the file, and the root lacks it",
        "Reinstall the package. If the file was removed on purpose, excuse it with when = \
         [\"missing\"].";
    PinDiffers = "pin-differs",
        "the policy pins other bytes at this path",
        "Find out what changed the file, and restore the bytes that were reviewed.";
    Configuration = "configuration",
        "a configuration file that is not as its package ships it",
        "Review the edit; then pin its hash, or excuse it with when = [\"configuration\"].";
    Generated = "generated",
        "written on the machine from other files",
        "Pin its hash, or excuse it with when = [\"generated\"].";
    NotPackaged = "not-packaged",
        "no package claims the path",
        "If you built or reviewed it, add a [[pin]] for its hash or an [[excuse]] for its path \
         to the policy. For what pip or npm installed, or a toolchain, pass a --lock. \
         A [[builder]] can vouch for your own programs.";
    ProvenanceMissing = "provenance-missing",
        "no provenance of an approved builder names it",
        "Supply its provenance with --from. If the builder signed none for these bytes, find out \
         where they came from.";
    UnsupportedSystem = "unsupported-system",
        "the system's package manager is not one that distproof understands",
        "Run the job on a system whose packages distproof can prove; the manual lists them.";
    NotInLock = "not-in-lock",
        "it lies where locked files are installed, and no lock has it",
        "Find out what put it there. Install exactly what the lock says, or add the package to the \
         lock.";
    WeakDigest = "weak-digest",
        "the lock has no SHA-256 or SHA-512 hash for the package",
        "Have the package manager write the lock's entry anew, with a strong hash.";
    BuiltFromSource = "built-from-source",
        "the package was installed from source, so no locked archive has these files",
        "Lock a published archive of it; or review the files, and lock their folder with \
         `distproof policy lock`.";
    EditableInstall = "editable-install",
        "an editable install wrote it, to point at a project's own folder",
        "Review it; then pin its hash, or excuse that one path with \
         when = [\"editable-install\"].";
    InstallScript = "install-script",
        "its package has an install script, and the locked archive does not ship this file",
        "If that script wrote it, pin its hash, or excuse it with when = [\"install-script\"].";
    LauncherDiffers = "launcher-differs",
        "an installer writes this script, and no known installer writes these bytes",
        "Read the script. Reinstalling the package restores it; if it is sound, pin its hash.";
    Bytecode = "bytecode",
        "compiled code that no archive ships, and that need not match its source",
        "Delete it, so that the source is read. If it must run, pin its hash or excuse it with \
         when = [\"bytecode\"].";
    MemoryFile = "memory-file",
        "a file in memory, whose name the process chose",
        "If the program is known to do this, excuse it with when = [\"memory-file\"].";
    Device = "device",
        "a mapped device, which is never opened",
        "If the program is known to do this, excuse it with when = [\"device\"].";
    Breakpoint = "breakpoint",
        "its code in memory holds breakpoints",
        "Detach the debugger or probe and observe again.";
    WritableCode = "writable-code",
        "the process made its code writable and changed it",
        "If the program is known to patch itself, excuse it with when = [\"writable-code\"].";
    Unreadable = "unreadable",
        "the file could not be read",
        "Observe again as root; in a supplied list, give the file's SHA-256.";
    ChangedWhileReading = "changed-while-reading",
        "the file kept changing while it was read",
        "Observe again when nothing writes to it.";
    Changing = "changing",
        "it was mapped so that the process could write it, or kept changing, and was not hashed \
         again",
        "If the program is meant to write it, excuse it with when = [\"changing\"].";
}

/// The next step for a file whose bytes on disk are contradicted.
pub(crate) const AFTER_FILE_MISMATCH: &str = "Treat it as tampered with until you know what \
     changed it. Keep a copy, then reinstall the package and restart what uses it.";
/// The next step for a file whose code in memory differs from it.
pub(crate) const AFTER_MEMORY_MISMATCH: &str = "Treat the process as tampered with. Take a core \
     dump before you restart it, since that destroys the evidence.";

impl Reason {
    /// Whether a bundle's author can bring this reason about by withholding evidence, and so hide a
    /// mismatch behind it.
    pub(crate) fn is_lack_of_evidence(self) -> bool {
        matches!(
            self,
            Self::ChainBroken
                | Self::KeyNotApproved
                | Self::NotSigned
                | Self::EvidenceMissing
                | Self::VersionNotAvailable
                | Self::OtherDistribution
                | Self::WeakDigest
                | Self::BuiltFromSource
        )
    }

    /// Whether an excuse with `when = ["*"]` covers it. An excuse for a project's folder is not
    /// meant for what somebody has slipped into the environment that lies there.
    pub(crate) fn is_covered_by_wildcard(self) -> bool {
        !matches!(
            self,
            Self::NotInLock
                | Self::ProvenanceMissing
                | Self::LauncherDiffers
                | Self::Bytecode
                | Self::EditableInstall
                | Self::BuiltFromSource
        )
    }
}
