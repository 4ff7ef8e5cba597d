//! What a policy asks of the observation as a whole, beyond the standing of each file.

use crate::messages::text::{self, counted};
use crate::verify::code::Code;
use crate::verify::observation::{Capture, Kind, Memory, Observation};
use crate::verify::replay::account::custody;
use crate::verify::replay::standing::spellings;
use crate::verify::trust::{Expect, Policy};
use crate::verify::verdict::{Effect, Finding};

/// Says what is open, and the next step.
type Check = fn(&Observation, &Policy) -> Option<String>;

/// One finding for each requirement that is not met.
pub(super) fn open(observation: &Observation, policy: &Policy) -> Vec<Finding> {
    let require = &policy.require;
    let checks: [(bool, Code, Check); 6] = [
        (require.whole_run, Code::WholeRunRequired, whole_run),
        (require.imports, Code::ImportsRequired, imports),
        (require.memory_compared, Code::MemoryNotCompared, memory),
        (
            require.no_anonymous_code,
            Code::AnonymousCode,
            anonymous_code,
        ),
        (require.custody, Code::CustodyOpen, custody),
        (true, Code::CollectorNotApproved, collector),
    ];
    let unmet = checks
        .into_iter()
        .filter(|(asked, ..)| *asked)
        .filter_map(|(_, code, check)| Some((code, check(observation, policy)?)));
    let unseen = expected(observation, policy)
        .into_iter()
        .map(|message| (Code::ExpectedNotObserved, message));
    unmet
        .chain(unseen)
        .map(|(code, message)| Finding::new(Effect::Incomplete, code, message))
        .collect()
}

fn whole_run(observation: &Observation, _: &Policy) -> Option<String> {
    observation.launch.as_ref().is_none_or(|launch| launch.capture == Capture::Snapshot).then(|| {
        "The policy requires a run that was watched throughout. Launch it with `distproof check \
         -- COMMAND`, under --capture trace or notify."
            .to_owned()
    })
}

fn imports(observation: &Observation, _: &Policy) -> Option<String> {
    observation.imports.is_none().then(|| {
        "The policy requires the code that interpreters read to be covered. Observe with --imports: \
         a command under --capture trace or notify, or a root at rest."
            .to_owned()
    })
}

fn memory(observation: &Observation, _: &Policy) -> Option<String> {
    let code = observation
        .files
        .iter()
        .filter(|file| file.is_code() && file.kind != Kind::Device);
    // Code that was only read has no pages to compare, even if it was mapped as data too.
    let has_read_code = observation.launch.is_some() && observation.imports.is_some();
    let unseen: Vec<_> = code
        .filter(|file| {
            file.memory
                .map_or(!file.script && !has_read_code, |memory| {
                    memory == Memory::NotCompared
                })
        })
        .collect();
    let next_step = match observation.launch.as_ref().map(|launch| launch.capture) {
        Some(Capture::Trace) => {
            "Check whether its process was killed, undid a patch, wrote the file or used io_uring"
        }
        Some(_) => "Use --capture trace, which also sees a process that a signal ends",
        None => "Observe a process, as root",
    };
    (!unseen.is_empty()).then(|| {
        format!(
            "The policy requires code to be compared in memory, and that was not done for {}: \
             {}. {next_step}. A library with text relocations can never be compared.",
            counted(unseen.len(), "file"),
            text::some_of(unseen.iter().map(|file| file.path.to_string()), 3)
        )
    })
}

fn anonymous_code(observation: &Observation, _: &Policy) -> Option<String> {
    let unlisted = observation
        .launch
        .as_ref()
        .is_some_and(|launch| launch.unlisted_processes > 0);
    let makers = observation
        .processes
        .iter()
        .filter(|process| process.anonymous_executable.regions > 0);
    let makers: std::collections::BTreeSet<String> = makers
        .map(|process| process.executable.to_string())
        .collect();
    let why = match (
        makers.is_empty(),
        observation.processes.is_empty() || unlisted,
    ) {
        (true, false) => return None,
        (true, true) => {
            "not every process's memory is on record. Observe processes, and fewer at once"
                .to_owned()
        }
        (false, _) => format!(
            "{} had some. Turn off its just-in-time compiler, or drop the requirement",
            text::some_of(makers, 3)
        ),
    };
    Some(format!(
        "The policy forbids anonymous executable memory, and {why}."
    ))
}

fn custody(observation: &Observation, _: &Policy) -> Option<String> {
    let why = match custody::judge(observation) {
        Some(custody) if custody.reasons.is_empty() => return None,
        Some(custody) => custody.reasons.join("; "),
        None => "the observation does not say".to_owned(),
    };
    Some(format!(
        "The policy requires that the subject could replace neither the report nor the \
         collector, and {why}. Run distproof as root with --user NAME, and keep it and its \
         output in folders that only root can write."
    ))
}

fn collector(observation: &Observation, policy: &Policy) -> Option<String> {
    fn unlisted<T: PartialEq + ToString>(
        what: &str,
        found: Option<&T>,
        listed: &[T],
    ) -> Option<String> {
        (!listed.is_empty() && !found.is_some_and(|found| listed.contains(found))).then(|| {
            let found = found.map_or("not recorded".to_owned(), |found| {
                text::shortened(&found.to_string(), 80)
            });
            format!(
                "The policy lists the collectors that it accepts, and this one's {what} is \
                 {found}. Use a listed build, or review this one and list it."
            )
        })
    }
    let (found, require) = (&observation.collector, &policy.require);
    unlisted("SHA-256", found.sha256.as_ref(), &require.collector_sha256)
        .or_else(|| unlisted("commit", found.commit.as_ref(), &require.collector_commit))
}

fn expected(observation: &Observation, policy: &Policy) -> Vec<String> {
    let mut unseen: Vec<_> = policy.expected.iter().collect();
    // A file in memory has whatever name the process gave it.
    for file in observation
        .files
        .iter()
        .filter(|file| file.kind != Kind::MemoryFile)
    {
        if unseen.is_empty() {
            break;
        }
        let spellings = spellings(&file.path, observation);
        unseen.retain(|expected| !expected.path.matches(&spellings));
    }
    let message = |expected: &Expect| {
        let reason = expected
            .reason
            .as_ref()
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        format!(
            "The policy expects a file at {}{reason}, and none was observed. Check that the \
             workload ran, and that the pattern names the file itself and not a symlink to it.",
            expected.path
        )
    };
    unseen.into_iter().map(message).collect()
}
