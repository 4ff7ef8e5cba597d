//! A verdict for a terminal: the scope, then the problems, then what held.

mod subject;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::{Layout, Replayed, facts};
use crate::messages::text::{self, counted, printable};
use crate::verify::code::Code;
use crate::verify::reason::Reason;
use crate::verify::verdict::{Chain, Effect, File, Finding, Outcome, Package, Status, Verdict};

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const OPEN: Style = AnsiColor::Yellow.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// Past this many lines the top has left the screen, and the headline is repeated.
const SCREEN: usize = 50;
/// Notes of one code beyond this many are counted.
const NOTES_OF_A_KIND: usize = 3;

/// Every string passes through [`printable`] here, and nowhere else is anything written.
struct Page<'a> {
    out: &'a mut dyn Write,
    layout: Layout,
    verdict: &'a Verdict,
    lines: usize,
}

pub(super) fn render(result: &Replayed, layout: Layout, out: &mut dyn Write) -> io::Result<()> {
    match result {
        Ok(verdict) if verdict.bundle.path.is_some() && layout.one_line => line(verdict, out),
        Ok(verdict) => page(verdict, layout, out),
        Err(unread) => writeln!(
            out,
            "{BAD}{:<10}{BAD:#}  {}  {}",
            "ERROR",
            printable(&unread.path),
            printable(
                unread
                    .error
                    .cause()
                    .trim_start_matches(&format!("{}: ", unread.path))
            )
        ),
    }
}

fn page(verdict: &Verdict, layout: Layout, out: &mut dyn Write) -> io::Result<()> {
    let mut page = Page {
        out,
        layout,
        verdict,
        lines: 0,
    };
    verdict
        .bundle
        .path
        .iter()
        .try_for_each(|path| page.heading(&format!("== {path}")))?;
    page.headline()?;
    page.paragraph("", "", PLAIN, &verdict.scope)?;
    page.problems()?;
    page.run()?;
    page.processes()?;
    page.accepted()?;
    page.verified()?;
    page.chains()?;
    page.notes()?;
    page.heading("Not covered")?;
    verdict
        .not_covered
        .iter()
        .try_for_each(|limit| page.paragraph("  - ", "    ", PLAIN, limit))?;
    page.line(&[])?;
    for (name, digest) in [
        ("observation", verdict.observation.sha256),
        ("bundle", verdict.bundle.sha256),
        ("policy", verdict.policy.sha256),
    ] {
        page.line(&[(DIM, &format!("{name:<12}sha256:{digest}"))])?;
    }
    page.collector()?;
    if page.lines > SCREEN {
        page.line(&[])?;
        page.headline()?;
    }
    Ok(())
}

/// One bundle of a batch: its outcome, path and counts, and the codes of what stands in the way.
fn line(verdict: &Verdict, out: &mut dyn Write) -> io::Result<()> {
    let open = verdict.findings.iter().filter(|finding| finding.matters());
    let codes: std::collections::BTreeSet<&str> =
        open.map(|finding| finding.code.as_str()).collect();
    let codes = if codes.is_empty() {
        String::new()
    } else {
        format!(": {}", text::some_of(codes, 5))
    };
    let cache = if verdict.cache {
        " (with the cache)"
    } else {
        ""
    };
    let (style, outcome) = (
        style_of(verdict.outcome),
        verdict.outcome.name().to_uppercase(),
    );
    let path = printable(verdict.bundle.path.as_deref().unwrap_or_default());
    writeln!(
        out,
        "{style}{outcome:<10}{style:#}  {path}  {}{cache}{codes}",
        facts::counts(&verdict.summary)
    )
}

fn style_of(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Pass => GOOD,
        Outcome::Incomplete => OPEN,
        Outcome::Fail => BAD,
    }
}

fn owner(package: Option<&Package>) -> String {
    package.map_or_else(|| "no package".to_owned(), ToString::to_string)
}

impl<'a> Page<'a> {
    fn line(&mut self, parts: &[(Style, &str)]) -> io::Result<()> {
        self.lines += 1;
        parts.iter().try_for_each(|(style, part)| {
            write!(self.out, "{style}{}{style:#}", printable(part))
        })?;
        writeln!(self.out)
    }

    fn paragraph(&mut self, first: &str, rest: &str, style: Style, text: &str) -> io::Result<()> {
        // Paths, digests and flags stay whole, so that they can be copied.
        let options = textwrap::Options::new(self.layout.columns)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let text = printable(text);
        textwrap::wrap(&text, options.initial_indent(first).subsequent_indent(rest))
            .iter()
            .try_for_each(|line| self.line(&[(style, line)]))
    }

    fn heading(&mut self, title: &str) -> io::Result<()> {
        self.line(&[])?;
        self.line(&[(BOLD, title)])
    }

    fn headline(&mut self) -> io::Result<()> {
        let Verdict {
            outcome, summary, ..
        } = self.verdict;
        let counts = format!("  {}", facts::counts(summary));
        let failed = facts::failure(self.verdict);
        self.line(&[
            (style_of(*outcome), &outcome.name().to_uppercase()),
            (BOLD, &counts),
            (BAD, &failed),
        ])
    }

    /// A path, with its root when there are several.
    fn path(&self, file: &File) -> String {
        let roots = &self.verdict.subject.roots;
        match roots
            .get(file.root)
            .filter(|root| roots.len() > 1 && root.kind == "container")
        {
            Some(_) => format!("{}  [root {}]", file.path, file.root),
            None => file.path.clone(),
        }
    }

    fn files(&self, wanted: impl Fn(&File) -> bool) -> Vec<&'a File> {
        let mut files: Vec<&File> = self
            .verdict
            .files
            .iter()
            .filter(|file| wanted(file))
            .collect();
        files.sort_by(|left, right| left.path.cmp(&right.path));
        files
    }

    fn problems(&mut self) -> io::Result<()> {
        let is_general =
            |finding: &&Finding| finding.effect != Effect::Note && finding.files.is_empty();
        let blocking = self.files(|file| file.blocking && file.status != Status::Verified);
        let mut general: Vec<&Finding> = self.verdict.findings.iter().filter(is_general).collect();
        general.retain(|finding| !finding.is(Code::NothingVerified) || blocking.is_empty());
        if general.is_empty() && blocking.is_empty() {
            return Ok(());
        }
        self.heading("Problems")?;
        for finding in general {
            self.line(&[
                (PLAIN, "  "),
                (
                    if finding.effect == Effect::Fail {
                        BAD
                    } else {
                        OPEN
                    },
                    &finding.code,
                ),
            ])?;
            self.paragraph("    ", "    ", PLAIN, &finding.message)?;
        }
        // Mismatches have no reason, and so come first. Each cause and next step is said once.
        let mut by_reason: BTreeMap<Option<&str>, Vec<&File>> = BTreeMap::new();
        blocking.into_iter().for_each(|file| {
            by_reason
                .entry(file.reason.as_deref())
                .or_default()
                .push(file)
        });
        for (name, files) in by_reason {
            let reason = name.and_then(Reason::named);
            let (style, title) = name.map_or((BAD, "mismatch".to_owned()), |name| {
                (OPEN, format!("unverified: {name}"))
            });
            self.line(&[
                (PLAIN, "  "),
                (style, &title),
                (PLAIN, &format!(" ({})", counted(files.len(), "file"))),
            ])?;
            let mut by_next_step: BTreeMap<&str, BTreeMap<&str, Vec<&File>>> = BTreeMap::new();
            for file in files {
                let cause = file
                    .detail
                    .as_deref()
                    .or(reason.map(Reason::meaning))
                    .unwrap_or_default();
                by_next_step
                    .entry(facts::next_step(file))
                    .or_default()
                    .entry(cause)
                    .or_default()
                    .push(file);
            }
            for (next_step, by_cause) in by_next_step {
                for (cause, files) in by_cause {
                    self.by_package("    ", &files)?;
                    self.paragraph("    why:  ", "          ", PLAIN, &format!("{cause}."))?;
                }
                self.paragraph("    next: ", "          ", PLAIN, next_step)?;
            }
        }
        Ok(())
    }

    /// Each package once, with its files beside it if they fit and below it if not.
    fn by_package(&mut self, indent: &str, files: &[&File]) -> io::Result<()> {
        let mut packages: BTreeMap<Option<&Package>, Vec<String>> = BTreeMap::new();
        files.iter().for_each(|file| {
            packages
                .entry(file.package.as_ref())
                .or_default()
                .push(self.path(file))
        });
        let names: Vec<String> = packages.keys().map(|package| owner(*package)).collect();
        let width = names.iter().map(String::len).max().unwrap_or(0);
        let longest_path = packages
            .values()
            .flatten()
            .map(String::len)
            .max()
            .unwrap_or(0);
        let beside = indent.len() + width + 2 + longest_path <= self.layout.columns;
        for ((package, paths), name) in packages.iter().zip(&names) {
            if package.is_some() && !beside {
                self.line(&[(PLAIN, indent), (DIM, name)])?;
            }
            for (position, path) in paths.iter().enumerate() {
                let margin = match (package, beside) {
                    (None, _) => String::new(),
                    (_, true) => format!("{:<width$}  ", if position == 0 { name } else { "" }),
                    (_, false) => "  ".to_owned(),
                };
                self.line(&[(PLAIN, indent), (DIM, &margin), (PLAIN, path)])?;
            }
        }
        Ok(())
    }

    /// The files that are not verified and do not block.
    fn accepted(&mut self) -> io::Result<()> {
        let mut groups: BTreeMap<String, Vec<&File>> = BTreeMap::new();
        for file in self.files(|file| !file.blocking && file.status != Status::Verified) {
            let reason = file.reason.as_deref().unwrap_or_default();
            let title = match (file.status, &file.pin, &file.excuse) {
                (Status::Pinned, Some(why), _) => format!("pinned: {why}"),
                (_, _, Some(why)) => format!("unverified ({reason}), excused: {why}"),
                _ => format!("unverified ({reason}), data that the policy does not require"),
            };
            groups.entry(title).or_default().push(file);
        }
        if !groups.is_empty() {
            self.heading("Not verified, and not blocking")?;
        }
        for (title, files) in groups {
            self.paragraph(
                "  ",
                "    ",
                PLAIN,
                &format!("{title} ({})", counted(files.len(), "file")),
            )?;
            if !self.layout.brief {
                self.by_package("    ", &files)?;
            }
        }
        Ok(())
    }

    fn verified(&mut self) -> io::Result<()> {
        for (blocking, title) in [
            (true, "Verified, under metadata that is not current"),
            (false, "Verified"),
        ] {
            let files =
                self.files(|file| file.status == Status::Verified && file.blocking == blocking);
            if !files.is_empty() && !self.layout.brief {
                self.heading(title)?;
                self.by_package("  ", &files)?;
            }
        }
        Ok(())
    }

    fn chains(&mut self) -> io::Result<()> {
        if !self.verdict.chains.is_empty() {
            self.heading("Signed metadata")?;
        }
        self.verdict
            .chains
            .iter()
            .try_for_each(|chain| self.chain(chain))
    }

    fn chain(&mut self, chain: &Chain) -> io::Result<()> {
        let date = match chain.date.zip(chain.age_seconds) {
            Some((date, age)) => format!(
                " of {}, {} {}",
                date.strftime("%Y-%m-%d"),
                text::span(age),
                if age < 0 { "ahead" } else { "old" }
            ),
            None => String::new(),
        };
        let state = match (chain.state.as_str(), chain.not_current.first()) {
            ("approved", None) if chain.frozen => {
                "approved and frozen, and would pass as current".to_owned()
            }
            ("approved", None) => "approved, and would pass as current".to_owned(),
            ("approved", Some(why)) => format!("approved, but not current ({why})"),
            ("not-approved", _) => "no publisher of the policy vouches for it".to_owned(),
            (state, _) => state.replace('-', " "),
        };
        self.paragraph(
            "  ",
            "      ",
            PLAIN,
            &format!("{}{date}: {state}", chain.title),
        )?;
        for signer in &chain.signers {
            let approval = match (signer.counted, signer.approved) {
                (true, _) => "approved key",
                (_, true) => "key named in the policy, not counted",
                _ => "key not approved",
            };
            let check = if signer.signature == "unknown-key" {
                "unchecked"
            } else {
                &signer.signature
            };
            self.line(&[(
                DIM,
                &format!(
                    "    {}  {check} signature, {approval}",
                    signer.primary.as_ref().unwrap_or(&signer.issuer)
                ),
            )])?;
        }
        for publisher in chain
            .publishers
            .iter()
            .filter(|publisher| publisher.approved_by.is_some() || publisher.reason.is_some())
        {
            let who = publisher
                .approved_by
                .as_ref()
                .map(|who| format!(" by {who}"))
                .unwrap_or_default();
            let why = publisher
                .reason
                .as_ref()
                .map(|why| format!(": {why}"))
                .unwrap_or_default();
            self.paragraph(
                "    ",
                "      ",
                DIM,
                &format!("{} was approved{who}{why}", publisher.name),
            )?;
        }
        Ok(())
    }

    fn notes(&mut self) -> io::Result<()> {
        // A note that explains a blocking file has been read above.
        let causes: std::collections::BTreeSet<&str> = self
            .verdict
            .files
            .iter()
            .filter(|file| file.blocking)
            .filter_map(|file| file.detail.as_deref())
            .collect();
        let is_new = |finding: &Finding| !causes.contains(finding.message.trim_end_matches('.'));
        let mut notes: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for finding in self
            .verdict
            .findings
            .iter()
            .filter(|finding| finding.effect == Effect::Note && is_new(finding))
        {
            notes
                .entry(&finding.code)
                .or_default()
                .push(&finding.message);
        }
        if !notes.is_empty() || !self.verdict.labels.is_empty() {
            self.heading("Notes")?;
        }
        for (key, value) in &self.verdict.labels {
            self.paragraph(
                "  - ",
                "    ",
                PLAIN,
                &format!("Supplied label: {key}={value}"),
            )?;
        }
        for (code, messages) in notes {
            // These notes are the only place that names their files.
            let lists_files = [Reason::Missing, Reason::ModeChanged]
                .iter()
                .any(|reason| reason.name() == code);
            let shown = if lists_files && !self.layout.brief {
                messages.len()
            } else {
                NOTES_OF_A_KIND
            };
            messages
                .iter()
                .take(shown)
                .try_for_each(|message| self.paragraph("  - ", "    ", PLAIN, message))?;
            if messages.len() > shown {
                self.line(&[(
                    DIM,
                    &format!(
                        "    and {} more of the kind {code}; --format json has them all",
                        messages.len() - shown
                    ),
                )])?;
            }
        }
        Ok(())
    }
}
