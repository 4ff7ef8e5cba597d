//! Verdicts as JUnit XML: a suite for each, and a case for each file. It fails exactly when the exit
//! status is not 0. What stays unproved without blocking is skipped, and never passed.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::BytesText;

use super::{Replayed, facts};
use crate::messages::text::printable;
use crate::verify::verdict::{Status, Verdict};

struct Case {
    class: String,
    name: String,
    /// The element that says how it did not pass, with a code and a message.
    problem: Option<(&'static str, String, String)>,
}

struct Suite<'a> {
    name: String,
    cases: Vec<Case>,
    verdict: Option<&'a Verdict>,
}

fn case(class: &str, name: &str, element: &'static str, code: &str, message: &str) -> Case {
    Case {
        class: class.to_owned(),
        name: name.to_owned(),
        problem: Some((element, code.to_owned(), message.to_owned())),
    }
}

fn cases(verdict: &Verdict) -> Vec<Case> {
    let general = verdict
        .findings
        .iter()
        .filter(|finding| finding.files.is_empty() && finding.matters());
    let general = general.map(|finding| {
        case(
            "distproof.verdict",
            &finding.code,
            "failure",
            &finding.code,
            &finding.message,
        )
    });
    let files = facts::worst_first(verdict).into_iter().map(|file| {
        let class = format!(
            "distproof.files.{}",
            file.package
                .as_ref()
                .map_or("unpackaged", |package| &package.name)
        );
        let message = format!("{}: {}.", facts::state(file), facts::why(file));
        match (file.blocking, file.status) {
            (true, _) => case(
                &class,
                &file.path,
                "failure",
                facts::code(file),
                &format!("{message} {}", facts::next_step(file)),
            ),
            (_, Status::Verified) => Case {
                class,
                name: file.path.clone(),
                problem: None,
            },
            _ => case(&class, &file.path, "skipped", facts::code(file), &message),
        }
    });
    let limits = verdict.not_covered.iter().map(|limit| {
        case(
            "distproof.not-covered",
            limit,
            "skipped",
            "not-covered",
            "The method cannot see this.",
        )
    });
    general.chain(files).chain(limits).collect()
}

fn counts<'a>(cases: impl Iterator<Item = &'a Case> + Clone) -> [(&'static str, String); 4] {
    let count = |element: &str| {
        cases
            .clone()
            .filter(|case| {
                case.problem
                    .as_ref()
                    .is_some_and(|problem| problem.0 == element)
            })
            .count()
    };
    [
        ("tests", cases.clone().count()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("skipped", count("skipped")),
    ]
    .map(|(name, count)| (name, count.to_string()))
}

fn element<'a, W: Write>(
    xml: &'a mut Writer<W>,
    name: &'a str,
    attributes: &[(&str, String)],
) -> quick_xml::writer::ElementWriter<'a, W> {
    attributes
        .iter()
        .fold(xml.create_element(name), |element, (key, value)| {
            element.with_attribute((*key, printable(value).as_str()))
        })
}

fn write_suite<W: Write>(xml: &mut Writer<W>, suite: &Suite<'_>) -> io::Result<()> {
    if let Some(verdict) = suite.verdict {
        let record = facts::of_run(&verdict.subject)
            .into_iter()
            .chain(facts::identities(verdict));
        let record = [("outcome", verdict.outcome.name().to_owned())]
            .into_iter()
            .chain(record)
            .map(|(name, value)| (name.to_owned(), value));
        let mut properties = record.chain(
            verdict
                .labels
                .iter()
                .map(|(key, value)| (format!("supplied-label.{key}"), value.clone())),
        );
        xml.create_element("properties")
            .write_inner_content(|xml| {
                properties.try_for_each(|(name, value)| {
                    element(xml, "property", &[("name", name), ("value", value)])
                        .write_empty()
                        .map(drop)
                })
            })?;
    }
    for Case {
        class,
        name,
        problem,
    } in &suite.cases
    {
        let case = element(
            xml,
            "testcase",
            &[
                ("classname", class.clone()),
                ("name", name.clone()),
                ("time", "0".to_owned()),
            ],
        );
        match problem {
            None => case.write_empty()?,
            Some((kind, code, message)) => case.write_inner_content(|xml| {
                let attributes = [("message", message.clone()), ("type", code.clone())];
                let attributes = &attributes[..if *kind == "skipped" { 1 } else { 2 }];
                element(xml, kind, attributes)
                    .write_text_content(BytesText::new(&printable(message)))
                    .map(drop)
            })?,
        };
    }
    suite.verdict.iter().try_for_each(|verdict| {
        xml.create_element("system-out")
            .write_text_content(BytesText::new(&printable(&verdict.scope)))
            .map(drop)
    })
}

pub(super) fn render(results: &[Replayed], out: &mut dyn Write) -> io::Result<()> {
    let suites = results.iter().map(|result| match result {
        Ok(verdict) => Suite {
            name: format!("distproof: {}", facts::title(verdict)),
            cases: cases(verdict),
            verdict: Some(verdict),
        },
        Err(unread) => {
            let cases = vec![case(
                "distproof.verdict",
                "replay",
                "error",
                "could-not-run",
                &unread.error.to_string(),
            )];
            Suite {
                name: format!("distproof: {}", unread.path),
                cases,
                verdict: None,
            }
        }
    });
    let suites: Vec<Suite<'_>> = suites.collect();
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    let totals = counts(suites.iter().flat_map(|suite| &suite.cases));
    element(
        &mut xml,
        "testsuites",
        &[&[("name", "distproof".to_owned())], &totals[..3]].concat(),
    )
    .write_inner_content(|xml| {
        suites.iter().try_for_each(|suite| {
            let attributes = [
                &[("name", suite.name.clone()), ("time", "0".to_owned())][..],
                &counts(suite.cases.iter()),
            ]
            .concat();
            element(xml, "testsuite", &attributes)
                .write_inner_content(|xml| write_suite(xml, suite))
                .map(drop)
        })
    })?;
    writeln!(out)
}
