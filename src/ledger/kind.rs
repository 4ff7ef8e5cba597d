//! The kinds of record.

use crate::encoding::names::named_enum;

named_enum! {
    pub(crate) enum Kind {
        Requirement = "requirement",
        Story = "story",
        Workstream = "workstream",
        Prompt = "prompt",
        AgentCall = "agent-call",
        Commit = "commit",
        Clarification = "clarification",
        Review = "review",
        Decision = "decision",
        Run = "run",
        Verdict = "verdict",
    }
}

impl Kind {
    /// The kinds that a person or a harness may add. Runs and verdicts come only from a replay.
    pub(crate) const SUPPLIED: &'static [Self] = &[
        Self::Requirement,
        Self::Story,
        Self::Workstream,
        Self::Prompt,
        Self::AgentCall,
        Self::Commit,
        Self::Clarification,
        Self::Review,
        Self::Decision,
    ];
}
