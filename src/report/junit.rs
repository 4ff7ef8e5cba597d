//! Verdicts as JUnit XML: a suite for each, and a case for each file.
//!
//! The report has a failure exactly when the exit status is not 0. What stays unproved without
//! blocking is skipped, and never passed.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::BytesText;
use quick_xml::writer::ElementWriter;

use super::facts::tally::Standing;
use super::facts::{file, headline, record, trust};
use super::{Replayed, Unread};
use crate::messages::text::printable;
use crate::verify::verdict::{File, Verdict};

const VERDICT_CLASS: &str = "distproof.verdict";

struct Suite<'a> {
    name: String,
    cases: Vec<Case>,
    /// `None` for a bundle that could not be replayed.
    verdict: Option<&'a Verdict>,
}

struct Case {
    class: String,
    name: String,
    result: CaseResult,
}

enum CaseResult {
    Passed,
    Skipped { message: String },
    Failure { code: String, message: String },
    Error { message: String },
}

type Attribute = (&'static str, String);

pub(super) fn render(results: &[Replayed], out: &mut dyn Write) -> io::Result<()> {
    let suites = results
        .iter()
        .map(|result| result.as_ref().map_or_else(of_unread, of_verdict));
    let suites: Vec<Suite<'_>> = suites.collect();
    // The schema allows a count of skipped cases on a suite, and not on the whole.
    let [tests, failures, errors, _] = counts(suites.iter().flat_map(|suite| &suite.cases));
    let attributes = [("name", "distproof".to_owned()), tests, failures, errors];

    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    element(&mut xml, "testsuites", &attributes)
        .write_inner_content(|xml| suites.iter().try_for_each(|suite| write_suite(xml, suite)))?;
    writeln!(out)
}

fn of_unread(unread: &Unread) -> Suite<'_> {
    let case = Case {
        class: VERDICT_CLASS.to_owned(),
        name: "replay".to_owned(),
        result: CaseResult::Error {
            message: unread.error.to_string(),
        },
    };
    Suite {
        name: format!("distproof: {}", unread.path),
        cases: vec![case],
        verdict: None,
    }
}

fn of_verdict(verdict: &Verdict) -> Suite<'_> {
    let findings = verdict.findings.iter();
    let problems = findings.filter(|finding| finding.files.is_empty() && finding.matters());
    let problems = problems.map(|finding| Case {
        class: VERDICT_CLASS.to_owned(),
        name: finding.code.clone(),
        result: CaseResult::Failure {
            code: finding.code.clone(),
            message: finding.message.clone(),
        },
    });
    let files = file::worst_first(verdict).into_iter().map(of_file);
    let limits = verdict.not_covered.iter().map(|limit| Case {
        class: "distproof.not-covered".to_owned(),
        name: limit.clone(),
        result: CaseResult::Skipped {
            message: "The method cannot see this.".to_owned(),
        },
    });
    Suite {
        name: format!("distproof: {}", record::title(verdict)),
        cases: problems.chain(files).chain(limits).collect(),
        verdict: Some(verdict),
    }
}

fn of_file(file: &File) -> Case {
    let package = file
        .package
        .as_ref()
        .map_or("unpackaged", |package| &package.name);
    let message = format!("{}: {}.", file::state(file), file::why(file));
    let result = match Standing::of(file) {
        Standing::Verified | Standing::Locked => CaseResult::Passed,
        Standing::Blocking => CaseResult::Failure {
            code: file::code(file).to_owned(),
            message: format!("{message} {}", file.advice()),
        },
        Standing::Pinned | Standing::Excused | Standing::NotRequired => {
            CaseResult::Skipped { message }
        }
    };
    Case {
        class: format!("distproof.files.{package}"),
        name: file.path.clone(),
        result,
    }
}

fn counts<'a>(cases: impl IntoIterator<Item = &'a Case>) -> [Attribute; 4] {
    let (mut tests, mut failures, mut errors, mut skipped) = (0_usize, 0, 0, 0);
    for case in cases {
        tests += 1;
        match case.result {
            CaseResult::Passed => {}
            CaseResult::Skipped { .. } => skipped += 1,
            CaseResult::Failure { .. } => failures += 1,
            CaseResult::Error { .. } => errors += 1,
        }
    }
    [
        ("tests", tests),
        ("failures", failures),
        ("errors", errors),
        ("skipped", skipped),
    ]
    .map(|(name, count)| (name, count.to_string()))
}

fn element<'a, W: Write>(
    xml: &'a mut Writer<W>,
    name: &'a str,
    attributes: &[Attribute],
) -> ElementWriter<'a, W> {
    attributes
        .iter()
        .fold(xml.create_element(name), |element, (key, value)| {
            element.with_attribute((*key, printable(value).as_str()))
        })
}

fn write_suite<W: Write>(xml: &mut Writer<W>, suite: &Suite<'_>) -> io::Result<()> {
    let mut attributes = vec![("name", suite.name.clone()), ("time", "0".to_owned())];
    attributes.extend(counts(&suite.cases));
    element(xml, "testsuite", &attributes).write_inner_content(|xml| {
        suite
            .verdict
            .iter()
            .try_for_each(|verdict| write_properties(xml, verdict))?;
        suite
            .cases
            .iter()
            .try_for_each(|case| write_case(xml, case))?;
        suite
            .verdict
            .iter()
            .try_for_each(|verdict| write_summary(xml, verdict))
    })?;
    Ok(())
}

fn write_properties<W: Write>(xml: &mut Writer<W>, verdict: &Verdict) -> io::Result<()> {
    let mut properties = vec![("outcome".to_owned(), verdict.outcome.name().to_owned())];
    for (name, value) in record::fields(verdict) {
        properties.push((name.to_owned(), value));
    }
    for (key, value) in &verdict.labels {
        properties.push((format!("supplied-label.{key}"), value.clone()));
    }
    xml.create_element("properties")
        .write_inner_content(|xml| {
            for (name, value) in properties {
                element(xml, "property", &[("name", name), ("value", value)]).write_empty()?;
            }
            Ok(())
        })?;
    Ok(())
}

fn write_case<W: Write>(xml: &mut Writer<W>, case: &Case) -> io::Result<()> {
    let attributes = [
        ("classname", case.class.clone()),
        ("name", case.name.clone()),
        ("time", "0".to_owned()),
    ];
    let test_case = element(xml, "testcase", &attributes);
    let (name, code, message) = match &case.result {
        CaseResult::Passed => return test_case.write_empty().map(drop),
        CaseResult::Skipped { message } => ("skipped", None, message),
        CaseResult::Failure { code, message } => ("failure", Some(code.as_str()), message),
        CaseResult::Error { message } => ("error", Some("could-not-run"), message),
    };
    let mut attributes = vec![("message", message.clone())];
    attributes.extend(code.map(|code| ("type", code.to_owned())));
    test_case.write_inner_content(|xml| {
        element(xml, name, &attributes).write_text_content(BytesText::new(&printable(message)))?;
        Ok(())
    })?;
    Ok(())
}

/// The same opening as in the formats for people.
fn write_summary<W: Write>(xml: &mut Writer<W>, verdict: &Verdict) -> io::Result<()> {
    let mut lines = vec![headline::plain(verdict)];
    lines.extend(trust::custody_warning(verdict));
    lines.push(verdict.scope.clone());
    let text = Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n");
    xml.create_element("system-out")
        .write_text_content(BytesText::new(&text))?;
    Ok(())
}
