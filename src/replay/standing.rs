//! A file's standing under the policy: its status, and whether it keeps the verdict from passing.

use super::binding::Binding;
use super::chains;
use super::evidence::Evidence;
use crate::chain::deb::{Member, layout};
use crate::observation::{self, Memory, Observation};
use crate::reason::Reason;
use crate::text;
use crate::trust::Trust;
use crate::verdict::{File, Status};

pub(super) fn judge(
    observed: &observation::File,
    binding: Binding<'_>,
    observation: &Observation,
    evidence: &Evidence<'_>,
    trust: &Trust<'_>,
) -> File {
    let mut file = describe(observed, &binding, observation, evidence);
    let policy = trust.policy;
    // Spellings cost allocations, and most policies need none.
    let path = if policy.pins.is_empty() && policy.excuses.is_empty() {
        Vec::new()
    } else {
        layout::spellings(&observed.path.0)
    };

    // What keeps the file from being verified: its bytes on disk, and its pages in memory.
    let mut open: Vec<(Reason, Option<String>)> = Vec::new();
    let mut stale = false;
    match binding {
        Binding::Equal(proof, member) => {
            file.status = Status::Verified;
            stale = !evidence.chains[proof.chain].assessment().is_some_and(|assessment| {
                trust.accepts_member(assessment, &proof.package().name, || layout::spellings(&member.path))
            });
        }
        Binding::Contradicted(_, member) => {
            file.status = Status::Mismatch;
            file.detail = Some(difference(observed, member));
        }
        Binding::Relocated(proof, member) => {
            let detail = format!(
                "these are the bytes of {} in {}, at another path",
                text::lossless(&member.name),
                proof.package()
            );
            open.push((Reason::Relocated, Some(detail)));
        }
        Binding::Open(reason, detail) => open.push((reason, detail)),
    }
    file.required = is_required(observed, open.first().map(|(reason, _)| *reason), policy.require.all_files);

    // A pin without a path overrides no mismatch, and so none that withheld evidence could hide.
    let needs_path =
        file.status == Status::Mismatch || open.iter().any(|(reason, _)| reason.is_lack_of_evidence());
    let pins = || policy.pins.iter().filter(|pin| Some(pin.sha256) == observed.sha256);
    let pin = pins().find(|pin| pin.path.as_ref().map_or(!needs_path, |pattern| pattern.matches(&path)));
    if let Some(pin) = pin.filter(|_| file.status != Status::Verified || stale) {
        file.pin = Some(pin.reason.clone());
        if file.status != Status::Verified {
            file.status = Status::Pinned;
        }
        (open, stale) = (Vec::new(), false);
    } else if pins().any(|pin| pin.path.is_none())
        && let Some((reason, detail)) = open.first_mut()
    {
        let cause = detail.as_deref().unwrap_or(reason.meaning());
        *detail =
            Some(format!("{cause}; the pin for its hash needs a path, because a package claims the file"));
    }

    let at =
        |offset: u64| Some(format!("its code in memory differs from the file, first at offset {offset:#x}"));
    match observed.memory {
        Some(Memory::Differs(offset)) => {
            (file.status, file.detail, file.pin) = (Status::Mismatch, at(offset), None)
        }
        Some(Memory::Breakpoint(offset)) => open.insert(0, (Reason::Breakpoint, at(offset))),
        Some(Memory::Rewritten(offset)) => open.insert(0, (Reason::WritableCode, at(offset))),
        Some(Memory::Equal | Memory::NotCompared) | None => {}
    }
    if file.status == Status::Mismatch {
        (file.required, file.blocking) = (true, true);
        return file;
    }

    let excuse_for = |reason: Reason| {
        // A copy of signed bytes that no package claims is unpackaged too, and would be called so
        // if the bundle lacked the archive that it was copied from.
        let also = (reason == Reason::Relocated && observed.claims.is_empty()).then_some(Reason::NotPackaged);
        policy.excuses.iter().find(|excuse| {
            excuse.when.iter().any(|when| *when == reason || Some(*when) == also)
                && excuse.path.matches(&path)
        })
    };
    let uncovered = open.iter().position(|(reason, _)| excuse_for(*reason).is_none());
    if let Some((reason, detail)) = open.into_iter().nth(uncovered.unwrap_or(0)) {
        file.status = Status::Unverified;
        (file.reason, file.detail) = (Some(reason.name().to_owned()), detail);
        file.excuse = excuse_for(reason).map(|excuse| excuse.reason.clone());
    }
    file.blocking = file.required && (uncovered.is_some() || stale);
    file
}

/// Code, and what a package owns, apart from what it leaves to the machine.
fn is_required(file: &observation::File, reason: Option<Reason>, all_files: bool) -> bool {
    let left_to_the_machine = match reason {
        Some(Reason::Configuration | Reason::Generated) => true,
        // Only the archive can confirm the database's word that a file is configuration.
        Some(reason) if reason.is_lack_of_evidence() => false,
        _ => file.claims.iter().all(|claim| claim.configuration),
    };
    file.is_code() || if file.claims.is_empty() { all_files } else { !left_to_the_machine }
}

fn difference(file: &observation::File, member: &Member) -> String {
    let describe = |sha256: Option<crate::digest::Digest>, size: Option<u64>| {
        let size = size.map(|size| format!(" ({size} bytes)")).unwrap_or_default();
        format!("{}{size}", sha256.map(|sha256| sha256.to_string()).unwrap_or_default())
    };
    let (sha256, size) = member.bytes.unzip();
    format!(
        "the signed SHA-256 is {}, and the observed one is {}",
        describe(sha256, size),
        describe(file.sha256, file.size)
    )
}

/// The facts of a file, before any judgement.
fn describe(
    file: &observation::File,
    binding: &Binding<'_>,
    observation: &Observation,
    evidence: &Evidence<'_>,
) -> File {
    let compared = match binding {
        Binding::Equal(proof, member)
        | Binding::Contradicted(proof, member)
        | Binding::Relocated(proof, member) => Some((proof, member)),
        Binding::Open(..) => None,
    };
    let distribution =
        observation.roots[file.root].distribution.as_ref().map(|distribution| distribution.id.as_str());
    let package = match compared {
        Some((proof, _)) => {
            Some(chains::package(proof.package(), evidence.chains[proof.chain].origin().or(distribution)))
        }
        None => file
            .claims
            .first()
            .map(|claim| chains::package(&observation.packages[claim.package].identity, distribution)),
    };
    let mut claimed = file.claims.iter().map(|claim| &observation.packages[claim.package]);
    let is_it = |claimed: &&observation::Package| {
        package
            .as_ref()
            .is_some_and(|own| own.name == claimed.identity.name && own.version == claimed.identity.version)
    };
    let source_package =
        claimed.find(is_it).and_then(|claimed| Some(text::shortened(claimed.source.as_ref()?, 200)));
    let memory = file.memory.map(|memory| match memory {
        Memory::Equal => "equal",
        Memory::NotCompared => "not-compared",
        Memory::Breakpoint(_) | Memory::Rewritten(_) | Memory::Differs(_) => "differs",
    });
    File {
        id: file.id,
        root: file.root,
        path: file.path.to_string(),
        path_hex: file.path.hex(),
        sha256: file.sha256,
        size: file.size,
        kind: (file.kind != observation::Kind::Regular).then(|| file.kind.name().to_owned()),
        mode: file.mode,
        link_target: file.target.as_ref().map(ToString::to_string),
        code: file.is_code(),
        status: Status::Unverified,
        reason: None,
        detail: None,
        member: compared.map(|(_, member)| text::lossless(&member.name)),
        source_package,
        package,
        chain: compared.map(|(proof, _)| proof.chain),
        memory: memory.map(str::to_owned),
        required: true,
        blocking: true,
        pin: None,
        excuse: None,
    }
}
