//! The states that a verdict gives as strings, since later releases may add to them.
//!
//! A verdict can come from JSON, so this file is the one place where those strings are read back.

use super::{Chain, File, Finding, Root, Signer, Subject};
use crate::encoding::names::{Named, named_enum};
use crate::verify::observation::{RootKind, SubjectKind};
use crate::verify::reason::Reason;

named_enum! {
    /// What became of the signed text at the top of a chain.
    pub(crate) enum ChainState {
        Approved = "approved",
        NotApproved = "not-approved",
        BadSignature = "bad-signature",
        Unusable = "unusable",
        Altered = "altered",
        Missing = "missing",
    }
}

named_enum! {
    pub(crate) enum SignatureState {
        Good = "good",
        Bad = "bad",
        Unusable = "unusable",
        UnknownKey = "unknown-key",
    }
}

named_enum! {
    /// How a file's executable pages compare with the file.
    pub(crate) enum MemoryState {
        Equal = "equal",
        Differs = "differs",
        NotCompared = "not-compared",
    }
}

impl Chain {
    /// A state that this release does not know counts as unusable.
    pub(crate) fn state(&self) -> ChainState {
        ChainState::named(&self.state).unwrap_or(ChainState::Unusable)
    }
}

impl Signer {
    pub(crate) fn signature(&self) -> SignatureState {
        SignatureState::named(&self.signature).unwrap_or(SignatureState::Unusable)
    }
}

impl File {
    pub(crate) fn reason(&self) -> Option<Reason> {
        Reason::named(self.reason.as_deref()?)
    }

    pub(crate) fn memory(&self) -> Option<MemoryState> {
        MemoryState::named(self.memory.as_deref()?)
    }
}

impl Finding {
    /// Whether it has this code, which is a `Code` or a `Reason`.
    pub(crate) fn is(&self, code: impl Named) -> bool {
        self.code == code.as_str()
    }
}

impl Subject {
    pub(crate) fn kind(&self) -> Option<SubjectKind> {
        use SubjectKind::{Host, Launch, Processes, Root, Supplied};
        [Processes, Host, Launch, Root, Supplied]
            .into_iter()
            .find(|kind| self.is(*kind))
    }

    pub(crate) fn is(&self, kind: SubjectKind) -> bool {
        self.kind == kind.name()
    }
}

impl Root {
    pub(crate) fn is(&self, kind: RootKind) -> bool {
        self.kind == kind.name()
    }
}
