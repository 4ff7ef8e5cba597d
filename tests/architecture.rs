//! The rules of `docs/architecture.md` that the compiler does not hold.

use std::fs;

use crate::support::own;

/// Each source file's path below `src`, and its text without its unit tests.
fn sources() -> Vec<(String, String)> {
    let source = |entry: walkdir::DirEntry| {
        let path = entry
            .path()
            .strip_prefix(own("src"))
            .unwrap()
            .to_str()?
            .to_owned();
        let text = fs::read_to_string(entry.path()).ok()?;
        let code = text.split("\nmod tests {").next()?.to_owned();
        (!path.ends_with("/tests.rs")).then_some((path, code))
    };
    let sources: Vec<_> = walkdir::WalkDir::new(own("src"))
        .into_iter()
        .flatten()
        .filter_map(source)
        .collect();
    assert!(sources.len() > 100);
    sources
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

#[test]
fn a_module_imports_only_those_above_it_in_lib_rs() {
    let library = fs::read_to_string(own("src/lib.rs")).unwrap();
    let layers: Vec<&str> = library
        .lines()
        .filter_map(|line| {
            line.trim_start_matches("pub ")
                .strip_prefix("mod ")?
                .strip_suffix(';')
        })
        .collect();
    let layer = |name: &str| layers.iter().position(|layer| *layer == name);
    let mut upwards = Vec::new();
    for (path, code) in sources() {
        let Some(own_layer) = layer(words(&path).next().unwrap()) else {
            continue;
        };
        for rest in code.split("crate::").skip(1) {
            // What is no module is one of the public names, which `library` completes.
            let imported = words(rest).next().unwrap();
            if imported != "schema" && layer(imported).or(layer("library")) > Some(own_layer) {
                upwards.push(format!("{path} imports {imported}"));
            }
        }
    }
    assert_eq!(upwards, [""; 0]);
}

#[test]
fn only_its_own_folder_names_a_family() {
    const NAMES: [&str; 7] = [
        "deb",
        "debs",
        "debian",
        "ubuntu",
        "dpkg",
        "apt",
        "inrelease",
    ];
    let mut lines = Vec::new();
    for (path, code) in sources()
        .iter()
        .filter(|(path, _)| !path.starts_with("family/deb/"))
    {
        // Like the manual, the help of a command names what its users have.
        let mut in_help = false;
        for line in code.lines() {
            in_help = in_help || line.contains("_help =");
            let is_help = path.starts_with("cli/")
                && (in_help || line.trim().starts_with("///") || line.contains("value_name"));
            in_help = in_help && !line.ends_with(")]");
            if !is_help && words(line).any(|word| NAMES.contains(&word.to_lowercase().as_str())) {
                lines.push(format!("{path}: {}", line.trim()));
            }
        }
    }
    assert_eq!(
        lines,
        [
            "family/mod.rs: mod deb;",
            "family/mod.rs: &deb::Deb,",
            "family/mod.rs: pub use super::deb::fuzz::*;",
        ]
    );
}

#[test]
fn the_trusted_core_is_at_most_2500_lines() {
    let page = fs::read_to_string(own("docs/architecture.md")).unwrap();
    let (_, section) = page.split_once("\n## The trusted core\n").unwrap();
    let rows = section
        .lines()
        .take_while(|line| !line.starts_with('#'))
        .filter(|line| line.starts_with('|'));
    let files: Vec<&str> = rows
        .filter_map(|row| row.split_once("](../")?.1.split(')').next())
        .collect();
    let lines: usize = files
        .iter()
        .map(|file| fs::read_to_string(own(file)).unwrap().lines().count())
        .sum();
    assert!(files.contains(&"src/verify/replay/confirmation.rs"));
    assert!(lines <= 2500, "{lines}");
}

#[test]
fn at_most_five_files_lie_loose() {
    let loose: Vec<String> = sources()
        .into_iter()
        .map(|(path, _)| path)
        .filter(|path| !path.contains('/'))
        .collect();
    assert!(loose.len() <= 5, "{loose:?}");
}
