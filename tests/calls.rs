//! Each system call that creates a task or changes a mapping, under both captures. The tables here
//! follow those in `docs/launching.md`, and their steps are those of `support/calls.c`.

use std::fs;

use self::Shows::{AnonymousCode, Differs, Equal, ForeignCode, Loss, NotCompared, WritableCode};
use crate::support::{Deb, LIBRARY, Run, World, own, shell, write};

/// What the verdict must show. `LIB` is a signed library, and `foreign` a file that nobody signed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shows {
    /// A pass, with all code compared.
    Equal,
    Differs,
    WritableCode,
    NotCompared,
    ForeignCode,
    AnonymousCode,
    Loss,
}

/// Steps, and what they show under `trace` and under `notify`.
type Row = (&'static str, [Shows; 2]);

const fn both(steps: &'static str, shows: Shows) -> Row {
    (steps, [shows; 2])
}

const TASKS: &[Row] = &[
    both(
        "code LIB fork end vfork end thread end clone3 end sharer end",
        Equal,
    ),
    both("fork code foreign end", ForeignCode),
    both("clone3 code foreign end", ForeignCode),
    both("thread code foreign unmap exit-thread end", ForeignCode),
    both("code LIB fork patch end", Differs),
    both("code LIB fork patch patch exec JOB end", NotCompared),
    ("code LIB fork patch kill end", [Differs, NotCompared]),
    (
        "code LIB ignore-children fork patch kill end",
        [Differs, NotCompared],
    ),
    (
        "code LIB fork sibling patch exit-thread end end",
        [Differs, Differs],
    ),
    (
        "code LIB fork sibling patch kill end end",
        [Differs, NotCompared],
    ),
    ("code LIB untraced patch end", [Loss, Differs]),
    ("code LIB clone3-untraced patch end", [Loss, Differs]),
    both(
        "anonymous execute vfork data-here foreign end execute unmap",
        ForeignCode,
    ),
    both(
        "anonymous execute sharer data-here foreign end execute unmap",
        ForeignCode,
    ),
    both("anonymous unmap vfork code LIB end patch unmap", Differs),
    ("sharer code LIB end patch kill", [Differs, NotCompared]),
    both("held early-sharer LIB patch unmap end release", Differs),
    both("code LIB fork brood end", Equal),
];

const ENDINGS: &[Row] = &[
    both("code LIB failed-exec", Equal),
    both("code LIB exec JOB", Equal),
    both("code LIB exit-thread", Equal),
    both("fixed-addresses exec JOB code LIB exec JOB exec JOB", Equal),
    both("code LIB patch exec JOB", Differs),
    both("code LIB patch execveat JOB", Differs),
    both("code LIB thread patch exec JOB end", Differs),
    both("code LIB failed-exec patch", Differs),
    both("code LIB patch exit-thread", Differs),
    (
        "code LIB failed-exec read-only execute patch kill",
        [Differs, NotCompared],
    ),
    ("code LIB failed-exec patch kill", [Differs, Loss]),
    ("code LIB discard patch kill", [Differs, NotCompared]),
];

const MAPPINGS: &[Row] = &[
    both(
        "code LIB unmap code LIB cover code LIB code-here LIB data foreign",
        Equal,
    ),
    both("code LIB patch unmap", Differs),
    both("code LIB failed-unmap patch unmap", Differs),
    both("code LIB patch cover", Differs),
    both("code LIB patch code-here LIB", Differs),
    both("code LIB swap code LIB swap patch cover", Differs),
    both("code LIB patch attach-here", Differs),
    both("attach-code", AnonymousCode),
    both("heap code-here LIB patch shrink-heap", NotCompared),
    both(
        "code LIB heap code-here LIB discard patch shrink-heap",
        NotCompared,
    ),
    both(
        "heap code-here LIB failed-unmap patch shrink-heap",
        NotCompared,
    ),
    both(
        "heap sharer code-here LIB end patch shrink-heap",
        NotCompared,
    ),
    both(
        "heap code-here LIB held patch shrink-heap end release",
        NotCompared,
    ),
    both("code LIB heap shrink-heap", Equal),
    both("code LIB move-heap", NotCompared),
];

const PROTECTIONS: &[Row] = &[
    both("code LIB read-only execute writable store unmap", Equal),
    both("data foreign execute read-only unmap", ForeignCode),
    both("data foreign pkey-execute unmap", ForeignCode),
    both("code LIB failed-exec patch read-only", Differs),
    both("code LIB patch pkey-read-only discard", Differs),
    both("code LIB writable store execute", Differs),
    both("execute-stack", AnonymousCode),
    both("ask-personality code LIB data foreign", Equal),
    both(
        "data foreign discard reading-executes read-only unmap",
        ForeignCode,
    ),
    both("reading-executes fork data foreign unmap end", ForeignCode),
    both("reading-executes", AnonymousCode),
];

const MOVES: &[Row] = &[
    both("code LIB move grow shrink shared-code LIB double", Equal),
    both("reorderable-code LIB reorder", NotCompared),
    both(
        "data foreign swap anonymous execute swap move-onto-other execute unmap",
        ForeignCode,
    ),
    both("code LIB patch swap anonymous move-onto-other", Differs),
    both("code LIB discard move patch unmap", Differs),
    both("code LIB discard grow patch shrink", Differs),
    both(
        "shared-code LIB write-and-undo LIB double unmap",
        NotCompared,
    ),
    both(
        "reorderable-data foreign reading-executes reorder unmap",
        ForeignCode,
    ),
];

const PATCHES: &[Row] = &[
    both("code LIB discard process-discard", Equal),
    both("code LIB patch discard", Differs),
    both("code LIB patch discard-locked", Differs),
    both("code LIB patch guard", Differs),
    both("code LIB patch process-discard", Differs),
    both("code LIB patch patch", NotCompared),
    both("code LIB writable-code vm-write unmap", WritableCode),
    both("code LIB writable-code store store", NotCompared),
    both("code LIB write-and-undo LIB", NotCompared),
    both("vdso patch", AnonymousCode),
];

/// `alias` is a hard link to `LIB`.
const WRITES: &[Row] = &[
    both("code LIB write-and-disguise LIB", NotCompared),
    both("code LIB failed-unmap write-and-undo LIB", NotCompared),
    both("code LIB swap data alias write-and-undo LIB", NotCompared),
    both(
        "code LIB held write-and-undo LIB end unmap release",
        NotCompared,
    ),
    both("sharer code LIB end write-and-undo LIB", NotCompared),
    both(
        "data alias unmap sharer reorderable-data alias end writable dirty read-only sleep 50 \
         swap code LIB swap writable store store read-only",
        NotCompared,
    ),
    both("code LIB unmap data LIB write-and-undo LIB code LIB", Equal),
];

const FILTERS: &[Row] = &[
    ("code LIB listen", [Loss, Equal]),
    both("code LIB trace-seccomp", Equal),
    both("code LIB refuse-munmap unmap patch", Differs),
];

const RINGS: &[Row] = &[
    both("code LIB ring-nothing", Equal),
    both("code LIB patch ring-discard", NotCompared),
    both("code LIB patch ring-polled", NotCompared),
    both("code LIB patch ring-decoy", NotCompared),
    (
        "code LIB held patch kill end release ring-wait",
        [Differs, NotCompared],
    ),
];

fn library() -> Vec<u8> {
    [b"\x7fELF".to_vec(), vec![7; 128 << 10]].concat()
}

/// With `calls.c` as `job`, and a policy that excuses it and asks for all that a launch can show.
pub(crate) fn world(compiler_flags: &str) -> World {
    let world = World::with(&[Deb::new("libdemo", "1.0").file(LIBRARY, library())]);
    let source = own("tests/support/calls.c");
    shell(
        &world.path(""),
        &format!(
            "cc -static -pthread {compiler_flags} -o job '{}'",
            source.display()
        ),
    );
    write(world.path("foreign"), vec![9; 128 << 10]);
    let requirements = "[require]\nmemory_compared = true\nno_anonymous_code = true";
    world.policy(
        requirements,
        "[[excuse]]\npath = \"**/job\"\nreason = \"ours\"",
    );
    world
}

pub(crate) const CHECK: &str =
    "check --sysroot root --from repo --offline --policy policy.toml --format json";

fn launch(world: &World, capture: &str, steps: &str) -> Run {
    let steps = steps
        .replace("LIB", &format!("root{LIBRARY}"))
        .replace("JOB", "./job");
    world.run(&format!("{CHECK} --capture {capture} -- ./job {steps}"))
}

fn shows(run: &Run, expected: Shows) -> bool {
    let has = |path: &str, field: &str, value: &str| {
        run.files()
            .iter()
            .any(|file| file["path"].as_str().unwrap().ends_with(path) && file[field] == value)
    };
    let is_incomplete = run.code == Some(3);
    // The job exits with status 1 if a step fails.
    run.json["subject"]["launch"]["exit_code"] != 1
        && match expected {
            Equal => run.code == Some(0) && has(LIBRARY, "memory", "equal"),
            Differs => run.code == Some(1) && run.has_finding("memory-mismatch"),
            WritableCode => is_incomplete && has(LIBRARY, "reason", "writable-code"),
            NotCompared => {
                is_incomplete
                    && has(LIBRARY, "memory", "not-compared")
                    && !has(LIBRARY, "memory", "equal")
            }
            ForeignCode => {
                let blocks =
                    |file: &serde_json::Value| file["code"] == true && file["blocking"] == true;
                let foreign = |file: &&serde_json::Value| {
                    file["path"].as_str().unwrap().ends_with("/foreign")
                };
                is_incomplete && run.files().iter().filter(foreign).any(blocks)
            }
            AnonymousCode => is_incomplete && run.has_finding("anonymous-code"),
            Loss => is_incomplete && run.has_finding("collection-incomplete"),
        }
}

fn holds(world: &World, rows: &[Row]) {
    let mut failures = String::new();
    for (steps, expectations) in rows {
        for (capture, expected) in ["trace", "notify"].into_iter().zip(expectations) {
            let run = launch(world, capture, steps);
            if !shows(&run, *expected) {
                let (code, findings, stderr) = (run.code, &run.json["findings"], &run.stderr);
                failures += &format!(
                    "{steps}: not {expected:?} under {capture}: {code:?} {findings} {stderr}\n\n"
                );
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn every_new_task_is_followed_or_named_as_lost() {
    holds(&world(""), TASKS);
}

#[test]
fn only_a_comparison_at_a_programs_end_stands() {
    holds(&world(""), ENDINGS);
}

#[test]
fn code_is_compared_before_it_is_unmapped_or_covered() {
    holds(&world(""), MAPPINGS);
}

#[test]
fn changes_of_protection_and_personality_are_followed() {
    holds(&world(""), PROTECTIONS);
}

#[test]
fn mappings_are_followed_as_they_move() {
    holds(&world(""), MOVES);
}

#[test]
fn a_patch_that_is_discarded_or_undone_never_reads_equal() {
    let world = world("");
    holds(&world, PATCHES);
    launch(&world, "notify", "code LIB poke")
        .exits(1)
        .finds("memory-mismatch");
}

#[test]
fn a_file_that_is_written_while_it_is_mapped_never_reads_equal() {
    let world = world("");
    fs::hard_link(world.in_root(LIBRARY), world.path("alias")).unwrap();
    holds(&world, WRITES);
}

#[test]
fn bytes_beyond_a_files_end_are_compared() {
    for capture in ["trace", "notify"] {
        let world = world("");
        fs::hard_link(world.in_root(LIBRARY), world.path("alias")).unwrap();
        // The kernel zeroes those bytes when it writes the page out, so the job checks for them.
        let steps = "fork shared-tail alias store end code-tail LIB need-nonzero";
        let run = launch(&world, capture, steps);
        assert!(
            shows(&run, Differs) || run.has_finding("command-failed"),
            "{}",
            run.stdout
        );
    }
}

#[test]
fn a_program_that_deletes_itself_is_still_compared() {
    for capture in ["trace", "notify"] {
        let run = launch(&world(""), capture, "code LIB remove job");
        assert!(shows(&run, Equal), "{}", run.stdout);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_loader_that_writes_itself_before_its_first_watched_call_is_not_equal() {
    let world = World::new();
    let build = format!(
        "cc -shared -fPIC -nostdlib -fno-stack-protector -e _start -o loader '{}'
        echo 'int main(void) {{}}' | cc -xc -Wl,--dynamic-linker=./loader -o job -",
        own("tests/support/loader.c").display()
    );
    shell(&world.path(""), &build);
    for capture in ["trace", "notify"] {
        let run = world.run(&format!(
            "check --offline --format json --capture {capture} -- ./job"
        ));
        assert_eq!(run.json["subject"]["launch"]["exit_code"], 0);
        assert_eq!(run.file("/loader")["memory"], "not-compared");
    }
}

#[test]
fn a_filter_of_the_jobs_own_hides_nothing() {
    holds(&world(""), FILTERS);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn uselib_and_the_x32_entry_are_watched() {
    let rows = [
        both("uselib", Loss),
        both("x32-code foreign", ForeignCode),
        both("code LIB patch x32-discard patch", Differs),
    ];
    holds(&world(""), &rows);
}

#[test]
#[ignore = "needs Linux 6.7, with io_uring and userfaultfd allowed"]
fn rings_userfaultfd_and_kept_mappings_hide_nothing() {
    let world = world("");
    holds(&world, RINGS);
    for capture in ["trace", "notify"] {
        assert_eq!(
            launch(&world, capture, "memfd userfault unmap").file("/memfd:jit")["memory"],
            "differs"
        );
        let moved = launch(&world, capture, "memfd move-and-keep patch unmap");
        assert_eq!(moved.file("/memfd:jit")["memory"], "differs");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs gcc-multilib, and io_uring allowed"]
fn the_tables_hold_for_a_32_bit_program() {
    let rest = [
        both("uselib", Loss),
        both("reading-executes exec JOB data foreign unmap", ForeignCode),
    ];
    holds(
        &world("-m32"),
        &[
            TASKS,
            ENDINGS,
            MAPPINGS,
            PROTECTIONS,
            MOVES,
            PATCHES,
            FILTERS,
            RINGS,
            &rest,
        ]
        .concat(),
    );

    // Without PT_GNU_STACK, the kernel itself makes reading imply executing.
    let world = world("-m32");
    let mut program = fs::read(world.path("job")).unwrap();
    let header = program
        .windows(4)
        .position(|bytes| bytes == 0x6474_e551_u32.to_le_bytes())
        .unwrap();
    program[header..header + 4].fill(0);
    write(world.path("edited"), program);
    shell(&world.path(""), "cat edited > job");
    holds(&world, &[both("data foreign unmap", ForeignCode)]);
}

#[test]
fn a_later_snapshot_finds_a_patch_in_a_file_that_it_no_longer_holds() {
    launch(
        &world(""),
        "snapshot",
        "code LIB sleep 300 patch sleep 1000",
    )
    .exits(1)
    .finds("memory-mismatch");
}
