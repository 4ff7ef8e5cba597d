//! The headings under which a report lists findings.

use crate::verify::verdict::{Effect, Finding, Verdict};

pub(in crate::report) fn with_effect(verdict: &Verdict, effect: Effect) -> Vec<&Finding> {
    verdict
        .findings
        .iter()
        .filter(|finding| finding.effect == effect)
        .collect()
}

/// The findings that block a pass, under their headings. A contradiction stands apart from what is
/// merely unproved, since it calls for another response.
pub(in crate::report) fn problems(verdict: &Verdict) -> Vec<(&'static str, Vec<&Finding>)> {
    let contradictions = with_effect(verdict, Effect::Fail);
    let others = with_effect(verdict, Effect::Incomplete);
    let heading_of_others = if contradictions.is_empty() {
        "What blocks a pass"
    } else {
        "What else blocks a pass"
    };
    let sections = [
        ("What the evidence contradicts", contradictions),
        (heading_of_others, others),
    ];
    sections
        .into_iter()
        .filter(|(_, findings)| !findings.is_empty())
        .collect()
}
