//! A file's standing under the policy: its status, and whether it keeps the verdict from passing.

use super::binding::{Binding, Bound, what_it_is};
use super::chains;
use super::evidence::Evidence;
use crate::family::deb::prove::Member;
use crate::messages::text;
use crate::verify::layout;
use crate::verify::observation::{
    self, DatabaseSum, Kind, Memory, Observation, SubjectKind, SubjectPath, below,
};
use crate::verify::reason::Reason;
use crate::verify::trust::{Excuse, Pin, Policy, Spellings, Trust};
use crate::verify::verdict::{File, Status};

const SET_ID_BITS: u32 = 0o6000;

pub(super) struct Judge<'a> {
    pub(super) observation: &'a Observation,
    pub(super) evidence: &'a Evidence<'a>,
    pub(super) trust: &'a Trust<'a>,
}

/// A file of the verdict, with what the notes about it need.
pub(super) struct Judged<'a> {
    pub(super) file: File,
    pub(super) observed: &'a observation::File,
    /// The set-uid and set-gid bits that it has and its member lacks.
    pub(super) added_bits: u32,
    pub(super) excuse: Option<&'a Excuse>,
    /// Whether it has no signed evidence to be compared with.
    pub(super) lacks_evidence: bool,
}

/// One thing that keeps a file from being verified.
struct Obstacle {
    reason: Reason,
    detail: Option<String>,
    /// An excuse for any of these covers it.
    excused_as: Vec<Reason>,
}

impl Obstacle {
    fn new(reason: Reason, detail: Option<String>) -> Self {
        Self {
            reason,
            detail,
            excused_as: vec![reason],
        }
    }
}

/// The spellings of a path that a policy's patterns are held against.
pub(super) fn spellings(path: &SubjectPath, observation: &Observation) -> Spellings {
    let relative = observation.launch.as_ref().and_then(|launch| {
        Some(
            [
                b".",
                below(
                    path.to_string().as_bytes(),
                    launch.working_folder.as_bytes(),
                )?,
            ]
            .concat(),
        )
    });
    Spellings {
        absolute: layout::spellings(&path.0),
        relative,
    }
}

impl<'a> Judge<'a> {
    pub(super) fn judge(&self, observed: &'a observation::File, bound: &Bound<'_>) -> Judged<'a> {
        let policy = self.trust.policy;
        let mut file = self.describe(observed, bound);
        // Spellings cost allocations, and most policies need none.
        let has_patterns = !policy.pins.is_empty() || !policy.excuses.is_empty();
        let path = if has_patterns {
            spellings(&observed.path, self.observation)
        } else {
            Spellings::default()
        };

        // 1. What is on disk.
        let mut on_disk = obstacle_on_disk(observed, bound);
        let lacks_evidence = on_disk
            .as_ref()
            .is_some_and(|obstacle| obstacle.reason.is_lack_of_evidence());
        let mut stale = false;
        match bound.binding {
            Binding::Equal(proof, member) => {
                file.status = Status::Verified;
                stale = !self.evidence.chains[proof.chain]
                    .assessment()
                    .is_some_and(|assessment| {
                        self.trust
                            .accepts_member(assessment, &proof.package().name, || {
                                layout::spellings(&member.path)
                            })
                    });
            }
            Binding::Contradicted(_, member) => {
                (file.status, file.detail) = (Status::Mismatch, Some(difference(observed, member)));
            }
            _ => {}
        }
        file.required = is_required(observed, bound, policy);

        // 2. The reviewer's pins. One without a path overrides no mismatch, and so none that withheld
        // evidence could hide.
        let needs_path = file.status == Status::Mismatch
            || lacks_evidence
            || matches!(bound.binding, Binding::Disputed(..));
        let applies = |pin: &&Pin| {
            Some(pin.sha256) == observed.sha256
                && pin
                    .path
                    .as_ref()
                    .map_or(!needs_path, |pattern| pattern.matches(&path))
        };
        if let Some(pin) = policy
            .pins
            .iter()
            .find(applies)
            .filter(|_| file.status != Status::Verified || stale)
        {
            file.pin = Some(pin.reason.clone());
            if file.status != Status::Verified {
                file.status = Status::Pinned;
            }
            (on_disk, stale) = (None, false);
        } else if let Some(obstacle) = &mut on_disk {
            explain_unmet_pins(obstacle, observed, &path, policy);
        }

        // 3. What no pin overrides: its mode, and its pages in memory.
        let added_bits = self.added_bits(observed, &bound.binding);
        let by_mode = (added_bits != 0 && policy.require.modes)
            .then(|| Obstacle::new(Reason::ModeChanged, None));
        file.required |= by_mode.is_some();
        let at = |offset: u64| {
            Some(format!(
                "its code in memory differs from the file, first at offset {offset:#x}"
            ))
        };
        let in_memory = match observed.memory {
            Some(Memory::Differs(offset)) => {
                (file.status, file.detail, file.pin) = (Status::Mismatch, at(offset), None);
                None
            }
            Some(Memory::Breakpoint(offset)) => Some(Obstacle::new(Reason::Breakpoint, at(offset))),
            Some(Memory::Rewritten(offset)) => {
                Some(Obstacle::new(Reason::WritableCode, at(offset)))
            }
            Some(Memory::Equal | Memory::NotCompared) | None => None,
        };
        if file.status == Status::Mismatch {
            (file.required, file.blocking) = (true, true);
            return Judged {
                file,
                observed,
                added_bits,
                excuse: None,
                lacks_evidence,
            };
        }

        // 4. The reviewer's excuses. The verdict names the first obstacle that none covers.
        let excuse_for = |obstacle: &Obstacle| {
            obstacle
                .excused_as
                .iter()
                .find_map(|reason| policy.excuse_for(*reason, &path))
        };
        let obstacles = [in_memory, by_mode, on_disk].into_iter().flatten();
        let named = obstacles
            .map(|obstacle| (excuse_for(&obstacle), obstacle))
            .min_by_key(|(excuse, _)| excuse.is_some());
        let excuse = named.as_ref().and_then(|(excuse, _)| *excuse);
        file.blocking = file.required && (stale || (named.is_some() && excuse.is_none()));
        if let Some((_, obstacle)) = named {
            file.status = Status::Unverified;
            (file.reason, file.detail) = (Some(obstacle.reason.name().to_owned()), obstacle.detail);
            file.excuse = excuse.map(|excuse| excuse.reason.clone());
            file.next_step = bound
                .claimant
                .and_then(|package| self.evidence.next_step(&package.identity, obstacle.reason));
        }
        Judged {
            file,
            observed,
            added_bits,
            excuse,
            lacks_evidence,
        }
    }

    fn added_bits(&self, file: &observation::File, binding: &Binding<'_>) -> u32 {
        let (Binding::Equal(_, member)
        | Binding::Relocated(_, member)
        | Binding::Diverted(_, member)) = binding
        else {
            return 0;
        };
        let is_at_rest = self.observation.subject == SubjectKind::Root;
        file.mode
            .filter(|_| is_at_rest)
            .map_or(0, |mode| mode & SET_ID_BITS & !member.mode)
    }

    /// The facts of a file, before any judgement.
    fn describe(&self, file: &observation::File, bound: &Bound<'_>) -> File {
        let compared = match &bound.binding {
            Binding::Equal(proof, member)
            | Binding::Contradicted(proof, member)
            | Binding::Relocated(proof, member)
            | Binding::Diverted(proof, member) => Some((proof, member)),
            Binding::Changed(..) | Binding::Disputed(..) | Binding::Open(..) => None,
        };
        let distribution = self.observation.roots[file.root].distribution.as_ref();
        let distribution = distribution.map(|distribution| distribution.id.as_str());
        let package = match compared {
            Some((proof, _)) => Some(chains::package(
                proof.package(),
                self.evidence.chains[proof.chain].origin().or(distribution),
            )),
            None => bound
                .claimant
                .map(|claimant| chains::package(&claimant.identity, distribution)),
        };
        let claimant = bound.claimant.filter(|claimant| {
            compared.is_none_or(|(proof, _)| proof.package().is_same_version(&claimant.identity))
        });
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
            kind: (file.kind != Kind::Regular).then(|| file.kind.name().to_owned()),
            mode: file.mode,
            link_target: file.target.as_ref().map(ToString::to_string),
            code: file.is_code(),
            status: Status::Unverified,
            reason: None,
            detail: None,
            next_step: None,
            member: compared.map(|(_, member)| text::lossless(&member.name)),
            source_package: claimant
                .and_then(|claimant| Some(text::shortened(claimant.source.as_ref()?, 200))),
            package,
            chain: compared.map(|(proof, _)| proof.chain),
            memory: memory.map(str::to_owned),
            required: true,
            blocking: true,
            pin: None,
            excuse: None,
        }
    }
}

fn obstacle_on_disk(file: &observation::File, bound: &Bound<'_>) -> Option<Obstacle> {
    Some(match &bound.binding {
        Binding::Equal(..) | Binding::Contradicted(..) => return None,
        Binding::Relocated(proof, member) | Binding::Diverted(proof, member) => {
            let detail = format!(
                "these are the bytes of {} in {}, at another path",
                text::lossless(&member.name),
                proof.package()
            );
            let mut obstacle = Obstacle::new(Reason::Relocated, Some(detail));
            // A copy of signed bytes that no package claims is unpackaged too, and would be called so
            // if the bundle lacked the archive that it was copied from.
            obstacle
                .excused_as
                .extend(file.claims.is_empty().then_some(Reason::NotPackaged));
            obstacle
        }
        Binding::Changed(reason, detail) => Obstacle::new(*reason, Some(detail.clone())),
        Binding::Disputed(reason, detail) => Obstacle {
            reason: *reason,
            detail: Some(detail.clone()),
            excused_as: Vec::new(),
        },
        Binding::Open(reason, detail) => Obstacle::new(*reason, detail.clone()),
    })
}

/// Says why a pin that seems meant for the file does not apply. Any excuse that covered the file still does.
fn explain_unmet_pins(
    obstacle: &mut Obstacle,
    file: &observation::File,
    path: &Spellings,
    policy: &Policy,
) {
    let Some(sha256) = file.sha256 else { return };
    let names_its_path = |pin: &&Pin| {
        pin.path
            .as_ref()
            .is_some_and(|pattern| pattern.names_only(path))
    };
    if let Some(pin) = policy.pins.iter().find(names_its_path) {
        obstacle.detail = Some(format!(
            "the policy pins this path to the SHA-256 {}, and the observed one is {sha256}",
            pin.sha256
        ));
        obstacle.reason = Reason::PinDiffers;
        if !obstacle.excused_as.is_empty()
            && !obstacle
                .excused_as
                .iter()
                .any(|reason| reason.is_lack_of_evidence())
        {
            obstacle.excused_as.push(Reason::PinDiffers);
        }
    } else if policy
        .pins
        .iter()
        .any(|pin| pin.sha256 == sha256 && pin.path.is_none())
    {
        let cause = obstacle
            .detail
            .as_deref()
            .unwrap_or(obstacle.reason.meaning());
        obstacle.detail = Some(format!(
            "{cause}; the pin for its hash needs a path, because a package claims the file"
        ));
    }
}

/// Code, and what a package owns, apart from what it leaves to the machine.
fn is_required(file: &observation::File, bound: &Bound<'_>, policy: &Policy) -> bool {
    let listed_as_configuration =
        !file.claims.is_empty() && file.claims.iter().all(|claim| claim.configuration);
    match &bound.binding {
        _ if file.is_code() => true,
        Binding::Contradicted(..) | Binding::Changed(..) | Binding::Disputed(..) => true,
        Binding::Diverted(..) => policy.require.all_files && !listed_as_configuration,
        _ if bound.claimant.is_none() => policy.require.all_files,
        Binding::Equal(..) | Binding::Relocated(..) => !listed_as_configuration,
        Binding::Open(Reason::Configuration | Reason::Generated, _) => false,
        // Only the archive can confirm the database's word that a file is configuration.
        Binding::Open(reason, _)
            if reason.is_lack_of_evidence() || *reason == Reason::VersionUnknown =>
        {
            true
        }
        Binding::Open(..) => !listed_as_configuration,
    }
}

fn difference(file: &observation::File, member: &Member) -> String {
    if file.kind != Kind::Regular {
        return format!(
            "the signed archive has a regular file here, and this is {}",
            what_it_is(file)
        );
    }
    let describe = |sha256: Option<crate::encoding::digest::Digest>, size: Option<u64>| {
        let size = size
            .map(|size| format!(" ({size} bytes)"))
            .unwrap_or_default();
        format!(
            "{}{size}",
            sha256.map(|sha256| sha256.to_string()).unwrap_or_default()
        )
    };
    let (sha256, size) = member.bytes().unzip();
    let other_cause = match file.database_sum {
        Some(DatabaseSum::Agrees) => {
            ". dpkg's own MD5 agrees with the file, so the publisher may have republished this version with other \
             bytes; but whoever changed the file could have changed that sum too"
        }
        Some(DatabaseSum::Differs) | None => "",
    };
    format!(
        "the signed SHA-256 is {}, and the observed one is {}{other_cause}",
        describe(sha256, size),
        describe(file.sha256, file.size)
    )
}
