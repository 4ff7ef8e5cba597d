//! Where an installer puts a wheel's members, and which scripts it writes for them.

use std::collections::HashMap;

use super::layout::{scripts_folder, top_of};
use super::scripts;
use super::wheel::{self, Part};
use crate::verify::layout::{canonical, last_name, parent};
use crate::verify::observation::Launcher;
use crate::verify::proof::{Contents, Member, Role};

/// `library` is the folder that the wheel was installed into.
pub(super) fn install(archive: &Contents, library: &[u8], launchers: &[Launcher]) -> Contents {
    let bin = scripts_folder(library);
    let is_in_bin = |launcher: &&Launcher| canonical(parent(&launcher.path.0)) == canonical(&bin);
    let interpreters: HashMap<&[u8], &str> = (launchers.iter().filter(is_in_bin))
        .map(|launcher| {
            (
                last_name(&launcher.path.0),
                launcher.substitutions.first().map_or("", String::as_str),
            )
        })
        .collect();
    let below = |folder: &[u8], name: &[u8]| [folder, b"/", name].concat();

    let mut members = Vec::new();
    for member in archive.members() {
        let path = match wheel::parts(&member.name) {
            Part::Data(b"purelib" | b"platlib", name) => below(library, name),
            Part::Data(b"data", name) => below(top_of(library), name),
            Part::Data(b"scripts", name) => {
                if let Some(source) = archive.for_installer.files.get(&member.name) {
                    let interpreter = interpreters.get(name).copied().unwrap_or_default();
                    members.extend(rewritten(member, source, &below(&bin, name), interpreter));
                    continue;
                }
                below(&bin, name)
            }
            // Headers are no code, and each installer has its own place for them.
            Part::Data(..) => continue,
            Part::Metadata(_) | Part::Library => below(library, &member.name),
        };
        members.push(member.moved_to(&path));
    }

    let declared = wheel::metadata_file(&archive.for_installer, b"entry_points.txt");
    let declared = String::from_utf8_lossy(declared.unwrap_or_default());
    let entry_points = scripts::entry_points(&declared);
    let source = archive.members().iter().find(|member| {
        matches!(
            wheel::parts(&member.name),
            Part::Metadata(b"entry_points.txt")
        )
    });
    for (name, interpreter) in interpreters {
        let Some((entry_point, source)) = scripts::find(&entry_points, name).zip(source) else {
            continue;
        };
        for script in entry_point.scripts(interpreter) {
            members.push(Member::written(
                &source.name,
                &below(&bin, name),
                script.as_bytes(),
                Role::Written,
            ));
        }
    }
    archive.installed_as(members)
}

/// Each form of a script whose first line was `#!python`.
fn rewritten(member: &Member, source: &[u8], path: &[u8], interpreter: &str) -> Vec<Member> {
    let body = memchr::memchr(b'\n', source).map_or(&[][..], |end| &source[end + 1..]);
    // Where the first line is the simple one, other bytes contradict the wheel. Otherwise the
    // installer may have written a header that is not known here.
    let role = if scripts::has_simple_header(interpreter) {
        Role::Fixed
    } else {
        Role::Written
    };
    let mut forms = vec![Member {
        role,
        ..member.moved_to(path)
    }];
    for header in scripts::headers(interpreter) {
        forms.push(Member::written(
            &member.name,
            path,
            &[header.as_bytes(), body].concat(),
            role,
        ));
    }
    forms
}
