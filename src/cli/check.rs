//! `distproof check`.

use std::path::{Path, PathBuf};

use super::cache::OwnDigest;
use super::judging::Judging;
use super::ledger::Recording;
use super::reporting::Reporting;
use super::retain::Sources;
use super::subject::{CommandOutput, Keeper, Occasion, Subject};
use super::terminal::Terminal;
use super::workspace::Lifetime;
use super::{Exit, existing};
use crate::collect::Watch;
use crate::encoding::json;
use crate::family;
use crate::messages::error::Result;
use crate::messages::progress::Progress;
use crate::messages::text;
use crate::report::Results;
use crate::store::{Conclusion, Destination, Form, Workload};
use crate::verify::observation::Observation;
use crate::verify::replay::Replay;
use crate::verify::verdict::{DigestSource, Outcome, Verdict};

/// Observe a subject, retain its evidence and judge it
#[derive(clap::Args)]
#[command(
    override_usage = "distproof check [OPTIONS] -- <COMMAND>...\n       distproof check [OPTIONS] <--pid <PID>|--all|--root <DIR>|--image <IMAGE>>",
    after_help = "\
Examples:
  distproof check -- sleep 0
  distproof check --policy gate.toml -o run.tar -- make test
  distproof check --reuse --env CFLAGS --output build -- make
  distproof check --pid 1234 -o run.bundle --policy audit.toml
  distproof check --root ./rootfs --brief
  distproof check --image app.tar --policy gate.toml"
)]
pub(super) struct Arguments {
    /// Keep the proof in a bundle: a folder, or one file if the name ends in .tar
    #[arg(short, value_name = "BUNDLE")]
    output: Option<PathBuf>,
    /// Leave the bundle's blobs in the store, for `replay --store`
    #[arg(long, requires = "output")]
    thin: bool,
    /// Replace an existing bundle
    #[arg(long, requires = "output")]
    force: bool,
    /// Give an earlier run's results without running the command, if nothing that it depended on
    /// has changed; whoever can write the cache can forge them
    #[arg(long, group = "cached", conflicts_with_all = ["pid", "all", "root", "image"])]
    reuse: bool,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    recording: Recording,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    conclude(arguments, terminal).inspect_err(|_| arguments.reporting.warn_of_old_reports(terminal))
}

fn conclude(arguments: &Arguments, terminal: &Terminal) -> Result<Exit> {
    let Arguments {
        judging,
        reporting,
        recording,
        ..
    } = arguments;
    let obstacle = arguments
        .subject
        .obstacle_to_reuse()
        .filter(|_| arguments.reuse);
    if let Some(obstacle) = obstacle {
        terminal.notice(&format!("--reuse is ignored: {obstacle}"));
    }
    let cache = if arguments.reuse && obstacle.is_none() {
        judging
            .caching
            .open_for_reuse(recording.purpose(), terminal)
    } else {
        judging.caching.open_unless(recording.purpose(), terminal)
    };
    // An observation that is kept never takes the collector's digest from the cache.
    let own_digest = OwnDigest::prepare(cache.cache().filter(|_| arguments.output.is_none()));
    let form = if arguments.thin {
        Form::Thin
    } else {
        Form::Whole
    };
    let destination = arguments
        .output
        .as_ref()
        .map(|path| Destination::new(path, existing(arguments.force), form))
        .transpose()?;
    reporting.check(&arguments.judging, arguments.output.as_slice())?;
    let policy = judging.policy()?;

    arguments.sources.check()?;
    recording.check_for_new_run(terminal)?;
    // Where no temporary store can stand in, a mistake must show before the job and not after it.
    let opened_ahead = (arguments.thin || arguments.sources.names_store())
        .then(|| arguments.sources.workspace(Lifetime::of(form), terminal))
        .transpose()?;

    let written: Vec<&Path> = arguments
        .output
        .as_deref()
        .into_iter()
        .chain(reporting.files())
        .chain(recording.folder())
        .collect();
    let command_output = if reporting.is_for_programs() {
        CommandOutput::Stderr
    } else {
        CommandOutput::Stdout
    };
    let occasion = Occasion {
        written: &written,
        command_output,
        watch: Watch {
            imports: policy.asks_for_imports(),
            writes: policy.asks_for_writers(),
            ..Watch::default()
        },
        pulling: arguments.sources.pulling(),
        is_for_a_ledger: recording.folder().is_some(),
        reuse: cache.for_reuse(),
    };
    let (observed, aftermath) = arguments.subject.observe(&occasion, terminal)?;
    own_digest.keep(&observed.observation);
    let workspace = match opened_ahead {
        Some(workspace) => workspace,
        None => arguments.sources.workspace(Lifetime::ThisRun, terminal)?,
    };
    let reads_only_the_store = destination.is_none() && !arguments.sources.names_paths();
    let memo = cache.memo(if reads_only_the_store {
        Workload::StoreOnly
    } else {
        Workload::OneBundle
    });
    let request = workspace.request(&arguments.sources, &memo, terminal);
    let retained =
        family::fetchers().retain(&observed.observation, &judging.trust(&policy), &request)?;
    let mut observation = observed.with_database_sums(retained.unconfirmed.iter().copied())?;
    let bytes = observation.to_json()?;
    if destination.is_some() {
        // What is kept is judged as a later replay will read it.
        observation = Observation::from_json(&bytes)?;
    }
    let bundle = retained.into_bundle(bytes, form, &request)?;
    let form = workspace.safe_form(form, terminal);
    let destination = destination.map(|destination| destination.in_form(form));
    terminal.stage("Replaying the chain", 0);
    let mut options = judging.options(&policy);
    // The observation never left this process, so nobody could have edited it since its digest was
    // computed.
    let digest = bundle.manifest.observation_sha256;
    options.observation_digest = Some(digest);
    options.digest_source = DigestSource::SameRun;
    let replay = Replay {
        bundle: &bundle,
        policy: &policy,
        options: &options,
        families: &family::provers(),
        reader: &memo,
    };
    let verdict = replay.judge(&observation, digest)?;

    if let Some(keeper) = aftermath.keeper {
        keep_for_reuse(keeper, &verdict, &bundle.observation_bytes, terminal);
    }

    terminal.stage("Writing the bundle", 0);
    let written = destination.as_ref().map(|destination| {
        destination.write(
            &bundle,
            Some(Conclusion {
                verdict: &json::write(&verdict)?,
                policy: &policy.source,
            }),
        )
    });
    // The verdict is worth having even if the bundle could not be written.
    let (exit, results) = (Exit::from(&verdict), [Ok(verdict)]);
    terminal.clear();
    let mut errors = Vec::from_iter(
        reporting
            .print(Results::without_overview(&results), terminal)
            .err(),
    );
    errors.extend(recording.record_with_outputs(&results, &aftermath.outputs, terminal));
    errors.extend(reporting.write_reports(Results::without_overview(&results), terminal));
    // The process is about to end, which frees these at once. File by file, that takes a share of
    // the run.
    std::mem::forget((results, observation, memo));
    if let Some(Err(error)) = written {
        errors.push(error);
    } else if let Some(destination) = destination {
        let path = text::shell_word(&destination.path().to_string_lossy());
        terminal.say("");
        terminal.say(&format!(
            "Wrote {path}. Keep the observation's digest apart from it, and replay it anywhere \
             with:"
        ));
        let store = match form {
            Form::Thin => format!(" --store {}", text::shell_word(&workspace.place())),
            Form::Whole => String::new(),
        };
        terminal.say(&format!(
            "  distproof replay {path}{store}{} --observation-digest sha256:{digest}",
            judging.as_flags(&options)
        ));
    }
    Ok(exit.despite(errors, terminal))
}

fn keep_for_reuse(keeper: Keeper<'_>, verdict: &Verdict, observation: &[u8], terminal: &Terminal) {
    let kept = match &verdict.subject.launch {
        Some(launch) if launch.succeeded() && verdict.outcome == Outcome::Pass => {
            keeper(launch, observation)
        }
        _ => Err("it has to succeed and to pass".to_owned()),
    };
    if let Err(why) = kept {
        terminal.notice(&format!("the run was not kept for reuse: {why}"));
    }
}
