//! The tables that keep the draft for a job short: a list for each toolchain, an excuse for what
//! the job built, and an excuse for the project's own code.

use std::collections::{BTreeMap, BTreeSet};

use super::quoting::{literal_pattern, quoted};
use super::refusal::Refusals;
use super::table::Table;
use crate::encoding::checksum_line;
use crate::family;
use crate::messages::text::{self, counted, shell_bytes};
use crate::verify::layout::{self, last_name, parent, up_to_folder};
use crate::verify::observation::below;
use crate::verify::reason::Reason;
use crate::verify::trust::UNDER_COMMENT;
use crate::verify::verdict::{File, Verdict};

/// Fewer files than this are better pinned than listed.
const FEWEST_IN_A_TOOLCHAIN: usize = 3;
/// An excuse names this many of a project's files and folders. With more, it is for all of them.
const MOST_NAMES: usize = 8;

/// A blocking file for which no publisher or lock speaks.
struct Unclaimed<'a> {
    file: &'a File,
    path: Vec<u8>,
    /// Its path from the working folder, if it lies there.
    in_project: Option<Vec<u8>>,
}

/// `verdict` is of a trial under the rest of the draft.
pub(super) fn tables(verdict: &Verdict, refusals: &Refusals) -> Vec<Table> {
    let Some(launch) = &verdict.subject.launch else {
        return Vec::new();
    };
    let unclaimed = |file| {
        let path = layout::canonical(&File::path_bytes(file));
        let in_project =
            below(&path, launch.working_folder.as_bytes()).filter(|_| launch.working_folder != "/");
        Unclaimed {
            file,
            in_project: in_project.map(layout::relative),
            path,
        }
    };
    let is_unclaimed = |file: &&File| match file.reason() {
        _ if !file.blocking => false,
        Some(Reason::NotPackaged | Reason::Relocated) => refusals.of(file).is_none(),
        // A vendor's package of a runtime brings its package manager along.
        Some(Reason::VersionNotAvailable) => {
            folder_of_package_manager(&file.path_bytes()).is_some()
        }
        _ => false,
    };
    let files = verdict.files.iter().filter(is_unclaimed).map(unclaimed);
    let (built, found): (Vec<_>, Vec<_>) = files.partition(|own| !own.file.written_by.is_empty());
    let (own, foreign): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|own| own.in_project.is_some());

    let mut tables = Vec::from_iter(
        toolchains(&foreign)
            .iter()
            .map(|(folder, files)| list_of(folder, files)),
    );
    tables.extend(own_code(&own));
    tables.extend(own_output(&built));
    tables
}

/// The folders that hold programs from no package, each with the files in it.
fn toolchains<'f, 'a>(files: &'f [Unclaimed<'a>]) -> BTreeMap<&'f [u8], Vec<&'f Unclaimed<'a>>> {
    let tops: BTreeSet<&[u8]> = files
        .iter()
        .filter_map(|own| top_of_toolchain(&own.path))
        .collect();
    let mut toolchains: BTreeMap<&[u8], Vec<&Unclaimed<'_>>> = BTreeMap::new();
    for own in files {
        let mut folders = memchr::memchr_iter(b'/', &own.path).map(|slash| &own.path[..slash]);
        if let Some(top) = folders.find(|folder| tops.contains(folder)) {
            toolchains.entry(top).or_default().push(own);
        }
    }
    let gets_no_pin = |own: &&Unclaimed<'_>| own.file.reason() == Some(Reason::VersionNotAvailable);
    toolchains
        .retain(|_, files| files.len() >= FEWEST_IN_A_TOOLCHAIN || files.iter().any(gets_no_pin));
    toolchains
}

/// The folder of the package manager that the file is part of, or else the one above its `bin`.
fn top_of_toolchain(path: &[u8]) -> Option<&[u8]> {
    let above_bin = Some(parent(parent(path))).filter(|_| last_name(parent(path)) == b"bin");
    folder_of_package_manager(path)
        .or(above_bin)
        .filter(|top| !matches!(*top, b"" | b"/usr"))
}

fn folder_of_package_manager(path: &[u8]) -> Option<&[u8]> {
    let mut rules = family::ALL
        .iter()
        .filter_map(|family| family.environments());
    rules.find_map(|rules| {
        let holder = up_to_folder(path, rules.package_folder_names())?;
        path.get(..holder.len() + 1 + rules.package_manager_at(path)?.len())
    })
}

/// The trial takes the observed files for the list, which the reviewer has yet to write.
fn list_of(folder: &[u8], files: &[&Unclaimed<'_>]) -> Table {
    let words = folder
        .rsplit(|byte| *byte == b'/')
        .map(String::from_utf8_lossy);
    let words = Vec::from_iter(words.take(3));
    // A folder that is named after a version says too little alone.
    let is_a_version = words[0]
        .trim_start_matches('v')
        .starts_with(|first: char| first.is_ascii_digit());
    let name = match words.last() {
        Some(owner) if is_a_version => format!("{owner}-{}", words[0]),
        _ => words[0].to_string(),
    };
    let name = name.replace(
        |character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character),
        "-",
    );
    let name = format!("{}.sha256", name.trim_start_matches(['.', '-']));
    let lines = files
        .iter()
        .filter_map(|own| Some(checksum_line::write(own.file.sha256?, &own.path)));
    let list = [
        UNDER_COMMENT.as_bytes(),
        folder,
        b"\n",
        &Vec::from_iter(lines).concat(),
    ]
    .concat();
    Table {
        explanation: format!(
            "The job used {} of a toolchain for which there is no signed evidence. On a machine \
             where you trust it, write its list beside this policy:",
            counted(files.len(), "file")
        ),
        command: Some(format!(
            "distproof policy lock {} -o {name}",
            shell_bytes(folder)
        )),
        lines: vec!["[[lock]]".to_owned(), format!("file = {}", quoted(&name))],
        file: Some((name, list)),
    }
}

fn own_code(files: &[Unclaimed<'_>]) -> Option<Table> {
    let paths = files.iter().filter_map(|own| own.in_project.as_deref());
    let pattern = pattern_for("./", paths)?;
    let explanation = format!(
        "This stands for {} of the project itself. It accepts any code there, but nothing in an \
         environment, and no bytecode.",
        counted(files.len(), "file")
    );
    Some(excuse(
        explanation,
        &pattern,
        None,
        "the project's own code, which is reviewed in its repository",
    ))
}

/// One excuse for the project, and one for all other folders, such as `/tmp`.
fn own_output(files: &[Unclaimed<'_>]) -> Vec<Table> {
    let (inside, outside): (Vec<_>, Vec<_>) =
        files.iter().partition(|own| own.in_project.is_some());
    let table = |(start, files): (&str, Vec<&Unclaimed<'_>>)| {
        let paths = Vec::from_iter(files.iter().map(|own| {
            own.in_project
                .clone()
                .unwrap_or_else(|| layout::relative(&own.path))
        }));
        let pattern = pattern_for(start, paths.iter().map(Vec::as_slice))?;
        let writers: BTreeSet<&String> =
            files.iter().flat_map(|own| &own.file.written_by).collect();
        let explanation = format!(
            "This stands for {} that the job created, by {}. It accepts whatever the job's programs \
             write there, and no file that was there before.",
            counted(files.len(), "file"),
            text::some_of(writers, 5)
        );
        Some(excuse(
            explanation,
            &pattern,
            Some("written_in_run = true"),
            "built by this job",
        ))
    };
    [("./", inside), ("/", outside)]
        .into_iter()
        .filter_map(table)
        .collect()
}

/// A pattern for the files and folders directly below `start` that hold these relative paths.
fn pattern_for<'p>(start: &str, paths: impl Iterator<Item = &'p [u8]>) -> Option<String> {
    let top = |path: &[u8]| {
        let slash = memchr::memchr(b'/', path);
        let name = literal_pattern(&path[..slash.unwrap_or(path.len())]).replace(',', "[,]");
        name + slash.map_or("", |_| "/**")
    };
    let names = Vec::from_iter(paths.map(top).collect::<BTreeSet<String>>());
    match &names[..] {
        [] => None,
        [name] => Some(format!("{start}{name}")),
        _ if names.len() > MOST_NAMES => Some(format!("{start}**")),
        _ => Some(format!("{start}{{{}}}", names.join(","))),
    }
}

fn excuse(explanation: String, pattern: &str, condition: Option<&str>, reason: &str) -> Table {
    let mut lines = vec![
        "[[excuse]]".to_owned(),
        format!("path = {}", quoted(pattern)),
    ];
    lines.extend(condition.map(str::to_owned));
    lines.push(format!("reason = {}", quoted(reason)));
    Table {
        explanation,
        lines,
        command: None,
        file: None,
    }
}
