//! Replaying many bundles at once.

use std::fs;

use serde_json::Value;

use crate::support::{BundleFolder, Deb, LIBRARY, World, demo, flipped, write};

fn lines(stdout: &str) -> Vec<Value> {
    stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn each_line_of_a_batch_is_what_a_single_replay_gives() {
    let world = World::for_jobs(&[
        demo("1.0"),
        Deb::new("late", "1")
            .file("/usr/lib/a.so", "a")
            .file("/usr/lib/z.so", "z"),
    ]);
    fs::create_dir_all(world.path("archive/2026")).unwrap();
    let job = |name: &str, steps: &str| drop(world.job(&format!("-o archive/{name}"), steps));
    job("2026/first.tar", "code root/usr/lib/a.so");
    job("2026/second", "code root/usr/lib/z.so exit 1");
    job("altered", "code root/usr/lib/z.so");
    let altered = BundleFolder(world.path("archive/altered"));
    altered.overwrite("index", &flipped(altered.read("index")));
    write(world.path("archive/broken/observation.json"), "{");
    write(world.in_root(LIBRARY), "evil");
    job("changed", &format!("code root{LIBRARY}"));
    write(world.path("archive/README"), "no bundle");
    // Neither a folder that makes a bundle look like a store nor a loop of links changes the count.
    crate::support::shell(
        &world.path("archive"),
        "mkdir altered/records; ln -s . here; ln -s . 2026/again",
    );

    let batch = world.run("replay archive --policy policy.toml --format json");
    batch
        .exits(1)
        .says("5 bundles: 2 failed, 1 could not be replayed, 1 passed with a failed command, 1 passed.")
        .says("README");
    let outcomes: Vec<Value> = lines(&batch.stdout)
        .iter()
        .map(|line| line["outcome"].clone())
        .collect();
    assert_eq!(
        Value::from(outcomes),
        serde_json::json!(["pass", "pass", "fail", null, "fail"])
    );
    for mut line in lines(&batch.stdout)
        .into_iter()
        .filter(|line| line["error"].is_null())
    {
        let path = line["bundle"]
            .as_object_mut()
            .unwrap()
            .remove("path")
            .unwrap();
        assert_eq!(
            line,
            world
                .run(&format!(
                    "replay {} --policy policy.toml --format json",
                    path.as_str().unwrap()
                ))
                .json
        );
    }

    let text = world.run("replay archive --policy policy.toml");
    assert_eq!(
        text.says("ERROR       archive/broken")
            .says("file-mismatch")
            .stdout
            .lines()
            .count(),
        5
    );
    world
        .run("replay archive/2026 --policy policy.toml")
        .exits(4);
    world
        .run("replay archive/2026 archive/broken --policy policy.toml")
        .exits(2);
}

#[test]
fn a_batch_of_no_bundles_does_not_pass() {
    let world = World::new();
    write(world.path("empty/notes.txt"), "none");
    world.run("replay empty").exits(2).says("holds none");
}
