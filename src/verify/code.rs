//! The codes of findings. A finding about blocking files has their
//! [`Reason`](super::reason::Reason) as its code instead. `docs/verdicts.md` explains each, and a
//! test holds that page to this table.

use crate::encoding::names::named_enum;

named_enum! {
    #[allow(clippy::enum_variant_names, reason = "each case is named as its code is")]
    pub(crate) enum Code {
        FileMismatch = "file-mismatch",
        MemoryMismatch = "memory-mismatch",
        ObservationDigestMismatch = "observation-digest-mismatch",
        ObservationAltered = "observation-altered",
        MetadataAltered = "metadata-altered",
        SignatureAltered = "signature-altered",
        IndexAltered = "index-altered",
        ArchiveAltered = "archive-altered",
        AttestationAltered = "attestation-altered",
        KeyAltered = "key-altered",
        BlobAltered = "blob-altered",
        BadSignature = "bad-signature",
        UnexpectedProcess = "unexpected-process",
        BlobMissing = "blob-missing",
        CollectionIncomplete = "collection-incomplete",
        DatabaseUnreadable = "database-unreadable",
        PackageContentsUnknown = "package-contents-unknown",
        NothingVerified = "nothing-verified",
        ProcessesSurvived = "processes-survived",
        ExpectedNotObserved = "expected-not-observed",
        ObservationDigestRequired = "observation-digest-required",
        WholeRunRequired = "whole-run-required",
        ImportsRequired = "imports-required",
        MemoryNotCompared = "memory-not-compared",
        AnonymousCode = "anonymous-code",
        CustodyOpen = "custody-open",
        CollectorNotApproved = "collector-not-approved",
        NotCurrent = "not-current",
        NotListed = "not-listed",
        MetadataExpired = "metadata-expired",
        MetadataTooOld = "metadata-too-old",
        MetadataFromFuture = "metadata-from-future",
        MetadataUndated = "metadata-undated",
        MetadataUnbounded = "metadata-unbounded",
        SignatureFormOutdated = "signature-form-outdated",
        MetadataUnusable = "metadata-unusable",
        IndexUnusable = "index-unusable",
        ArchiveUnusable = "archive-unusable",
        AttestationUnusable = "attestation-unusable",
        BuilderNotApproved = "builder-not-approved",
        NotProvenance = "not-provenance",
        KeyNotApproved = "key-not-approved",
        OutOfScope = "out-of-scope",
        TooFewSignatures = "too-few-signatures",
        KeyMissing = "key-missing",
        SubkeyInPolicy = "subkey-in-policy",
        KeyRevoked = "key-revoked",
        SignatureUnusable = "signature-unusable",
        KeyExpired = "key-expired",
        KeyRetired = "key-retired",
        SignatureExpired = "signature-expired",
        KeyFromBundle = "key-from-bundle",
        WeakSignature = "weak-signature",
        Sha1Link = "sha1-link",
        Sha1SelfSignature = "sha1-self-signature",
        UnknownSigner = "unknown-signer",
        MetadataAgesOut = "metadata-ages-out",
        DatabaseSumDiffers = "database-sum-differs",
        ExcuseInSystemFolder = "excuse-in-system-folder",
        FamilyNotApproved = "family-not-approved",
        LockUnused = "lock-unused",
        ArchiveUnused = "archive-unused",
        LockNotGiven = "lock-not-given",
        NewerVersion = "newer-version",
        ChangedSinceStart = "changed-since-start",
        CommandFailed = "command-failed",
        TracingRefused = "tracing-refused",
        NoNewPrivileges = "no-new-privileges",
        LoaderVariable = "loader-variable",
        TracerPresent = "tracer-present",
        InputChanged = "input-changed",
        OutputMissing = "output-missing",
        ProcessesUnlisted = "processes-unlisted",
        RunReused = "run-reused",
        CacheUsed = "cache-used",
        SuppliedList = "supplied-list",
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Code;
    use crate::encoding::names::Named;
    use crate::verify::reason::Reason;

    /// The names in the first column of the tables under a heading of the manual.
    fn documented(heading: &str) -> BTreeSet<&'static str> {
        let page = include_str!("../../docs/verdicts.md");
        let (_, section) = page.split_once(&format!("\n## {heading}\n")).unwrap();
        let lines = section.lines().take_while(|line| !line.starts_with("## "));
        let cells = lines.filter_map(|line| line.strip_prefix('|')?.split('|').next());
        cells
            .flat_map(|cell| cell.split('`').skip(1).step_by(2))
            .collect()
    }

    fn names(cases: &[impl Named]) -> BTreeSet<&'static str> {
        cases.iter().map(|case| case.as_str()).collect()
    }

    #[test]
    fn the_manual_has_every_reason_and_no_other() {
        assert_eq!(documented("Reasons"), names(Reason::ALL));
    }

    #[test]
    fn the_manual_has_every_code_and_no_other() {
        let reasons = names(Reason::ALL);
        assert_eq!(
            &documented("Findings") - &reasons,
            &names(Code::ALL) - &reasons
        );
    }
}
