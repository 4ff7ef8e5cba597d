//! The shell scripts that pnpm writes into `.bin`, byte for byte. Two parts of one are in no
//! archive: the way to the program, and `NODE_PATH`. Both must be plain paths within `node_modules`.

use super::layout::{self, MODULES};
use super::manifest::{self, Manifest};
use crate::encoding::digest::Digest;
use crate::verify::layout::{joined, last_name, parent};
use crate::verify::observation::{Launcher, Package, below};
use crate::verify::proof::{Member, Role, is_plain_path};

const FIND_FOLDER: &str = r#"#!/bin/sh
basedir=$(dirname "$(echo "$0" | sed -e 's,\\,/,g')")

case `uname` in
"#;

/// Up to pnpm 9, and from pnpm 10.
const FOR_WINDOWS: [&str; 2] = [
    r#"    *CYGWIN*) basedir=`cygpath -w "$basedir"`;;
"#,
    r#"    *CYGWIN*|*MINGW*|*MSYS*)
        if command -v cygpath > /dev/null 2>&1; then
            basedir=`cygpath -w "$basedir"`
        fi
    ;;
"#,
];

/// What the shim may be, if the package has a program of its name.
pub(super) fn members(shim: &Launcher, manifest: &Manifest) -> Vec<Member> {
    let path = &shim.path.0;
    let program = str::from_utf8(last_name(path))
        .ok()
        .and_then(|name| manifest.program(name));
    let Some(program) = program.filter(|_| layout::is_in_bin(path)) else {
        return Vec::new();
    };
    let scripts = match &shim.substitutions[..] {
        [target, node_path] if leads_to(target, path, &program) && is_node_path(node_path) => {
            scripts(target, node_path)
        }
        // With no acceptable paths, this stands for a shim that the observed one is not.
        _ => scripts(&program, "")[..1].to_vec(),
    };
    let member =
        |script: &String| Member::written(manifest::NAME, path, script.as_bytes(), Role::Written);
    scripts.iter().map(member).collect()
}

/// Whether these are the bytes of a shim whose program lies behind the link to a workspace.
pub(super) fn starts_a_workspace(shim: &Launcher, sha256: Digest, workspace: &Package) -> bool {
    let ([target, node_path], Some(link)) = (&shim.substitutions[..], &workspace.prefix) else {
        return false;
    };
    let program = joined(parent(&shim.path.0), target.as_bytes());
    let has_the_bytes = |script: &String| Digest::of(script.as_bytes()) == sha256;
    is_quotable(target)
        && is_node_path(node_path)
        && below(&program, &link.0).is_some()
        && scripts(target, node_path).iter().any(has_the_bytes)
}

/// Whether the way from the shim ends at this member of an installed package.
fn leads_to(target: &str, shim: &[u8], program: &str) -> bool {
    let found = joined(parent(shim), target.as_bytes());
    let package = found.strip_suffix(&joined(b"", program.as_bytes())[..]);
    is_quotable(target) && !target.starts_with('/') && package.and_then(layout::name_of).is_some()
}

fn is_node_path(folders: &str) -> bool {
    let is_modules = |folder: &str| {
        folder.starts_with('/')
            && is_quotable(folder)
            && last_name(folder.as_bytes()) == MODULES.as_bytes()
    };
    folders.is_empty() || folders.split(':').all(is_modules)
}

/// These have no meaning between double quotation marks, and pnpm's folders can have them.
fn is_quotable(path: &str) -> bool {
    is_plain_path(path, &[' ', '(', ')', '='])
}

fn scripts(target: &str, node_path: &str) -> Vec<String> {
    let export = match node_path {
        "" => String::new(),
        _ => format!(
            r#"if [ -z "$NODE_PATH" ]; then
  export NODE_PATH="{node_path}"
else
  export NODE_PATH="{node_path}:$NODE_PATH"
fi
"#
        ),
    };
    let program = format!(r#""$basedir/{target}""#);
    let with_node = format!(
        r#"if [ -x "$basedir/node" ]; then
  exec "$basedir/node"  {program} "$@"
else
  exec node  {program} "$@"
fi
"#
    );
    let directly = format!("{program}   \"$@\"\nexit $?\n");
    let mut scripts = Vec::new();
    for case in FOR_WINDOWS {
        for start in [&with_node, &directly] {
            scripts.push(format!("{FIND_FOLDER}{case}esac\n\n{export}{start}"));
        }
    }
    scripts
}

/// The way to the program, and `NODE_PATH`. These are hints, for [`members`] to judge.
pub(crate) fn substitutions(script: &str) -> Option<[&str; 2]> {
    let target = script.rsplit_once("\"$basedir/")?.1.split('"').next()?;
    let node_path = script
        .split_once("export NODE_PATH=\"")
        .and_then(|(_, rest)| rest.split('"').next());
    Some([target, node_path.unwrap_or_default()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shim_gives_its_paths_back() {
        let paths = ["../a/cli.js", "/p/node_modules/.pnpm/node_modules"];
        for script in scripts(paths[0], paths[1]) {
            assert_eq!(substitutions(&script), Some(paths));
        }
    }

    #[test]
    fn neither_path_leaves_node_modules_or_carries_code() {
        let leads = |target| leads_to(target, b"/p/node_modules/.bin/a", "./cli.js");
        let targets = [
            "../a/cli.js",
            "../@s/a/cli.js",
            "../../a/cli.js",
            "../a/b.js",
            "../$(x)/cli.js",
        ];
        assert_eq!(targets.map(leads), [true, true, false, false, false]);
        let paths = [
            "/p/node_modules:/q/node_modules",
            "/p/node_modules:/p",
            "/`x`/node_modules",
            "node_modules",
        ];
        assert_eq!(paths.map(is_node_path), [true, false, false, false]);
    }
}
