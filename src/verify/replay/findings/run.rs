//! Findings about the processes themselves: how a launch went, and who else had a hand in them.

use std::collections::BTreeSet;

use crate::messages::text::{self, counted};
use crate::verify::code::Code;
use crate::verify::observation::{Launch, Observation, Process};
use crate::verify::verdict::{Effect, Finding};

pub(super) fn findings(observation: &Observation) -> Vec<Finding> {
    let mut findings: Vec<Finding> = observation
        .launch
        .iter()
        .flat_map(|launch| of_launch(launch, observation))
        .collect();
    if let Some(expected) = &observation.expected {
        for difference in observation
            .processes
            .iter()
            .flat_map(|process| expected.differences(process))
        {
            let message = format!(
                "{difference} It is not the process that the launcher recorded; check the pid."
            );
            findings.push(Finding::new(Effect::Fail, Code::UnexpectedProcess, message));
        }
    }
    let programs = |wanted: &dyn Fn(&Process) -> bool| {
        let programs = observation
            .processes
            .iter()
            .filter(|process| wanted(process));
        let programs: BTreeSet<String> = programs
            .map(|process| process.executable.to_string())
            .collect();
        (!programs.is_empty()).then(|| text::some_of(programs, 3))
    };
    for name in ["LD_PRELOAD", "LD_AUDIT"] {
        let has_it = |process: &Process| process.loader_variables.iter().any(|set| set == name);
        if let Some(programs) = programs(&has_it) {
            let message = format!(
                "{name} was set for {programs}, so the loader may have added libraries. Any that \
                 it mapped are listed."
            );
            findings.push(Finding::new(Effect::Note, Code::LoaderVariable, message));
        }
    }
    findings.extend(programs(&|process| process.traced).map(|programs| {
        let message = format!(
            "A tracer or debugger was attached to {programs}, and could have changed what it did."
        );
        Finding::new(Effect::Note, Code::TracerPresent, message)
    }));
    findings
}

fn of_launch(launch: &Launch, observation: &Observation) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut note =
        |code: Code, message: &str| findings.push(Finding::new(Effect::Note, code, message));
    if let Some(reused) = &launch.reused {
        note(
            Code::RunReused,
            &format!(
                "The command was not run. This is the attempt {}, whose observation is sha256:{}, as \
                 the local cache kept it. Whoever can write that cache could have forged it.",
                launch.attempt_id, reused.observation
            ),
        );
    }
    if !launch.succeeded() {
        let ending = launch.ending();
        note(
            Code::CommandFailed,
            &format!("The command {ending}. The verdict covers only what it did until then."),
        );
    }
    if launch.tried_tracing {
        note(
            Code::TracingRefused,
            "A process tried to trace another, which --capture trace does not allow. Run \
             debuggers and sanitizers with --capture notify.",
        );
    }
    if launch.no_new_privileges && !launch.succeeded() {
        note(
            Code::NoNewPrivileges,
            "Without CAP_SYS_ADMIN, watching keeps set-uid programs such as sudo from gaining \
             privileges. If the command needs one, run distproof as root with --user.",
        );
    }
    if launch.unlisted_processes > 0 {
        let processes = counted(launch.unlisted_processes, "process");
        note(
            Code::ProcessesUnlisted,
            &format!(
                "The process list is full, and leaves out {processes}. Their files are all judged."
            ),
        );
    }
    for input in launch
        .inputs
        .iter()
        .filter(|input| input.before != input.after)
    {
        note(
            Code::InputChanged,
            &format!("The input {} changed during the run.", input.path),
        );
    }
    for output in launch
        .outputs
        .iter()
        .filter(|output| output.after.is_none())
    {
        note(
            Code::OutputMissing,
            &format!("The output {} did not exist after the run.", output.path),
        );
    }
    if !launch.survivors.is_empty() {
        let name = |pid: &u32| match observation
            .processes
            .iter()
            .rfind(|process| process.pid == *pid)
        {
            Some(process) => format!("{pid} ({})", process.executable),
            None => pid.to_string(),
        };
        let named = text::some_of(launch.survivors.iter().take(10).map(name), 10);
        let message = format!(
            "{} outlived the command, and what they map from then on is not recorded: {named}. \
             They were left running. Have the command stop them, or wait for them.",
            counted(launch.survivors.len(), "process")
        );
        findings.push(Finding::new(
            Effect::Incomplete,
            Code::ProcessesSurvived,
            message,
        ));
    }
    findings
}
