//! What a CycloneDX bill tells a scanner. `system/scanners.rs` has Trivy and Syft read one.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Deb, Run, World, edit, write};

/// A root of Debian 12, with packages whose sources have another name, another version, and neither.
pub(crate) fn world() -> World {
    let packages = [
        ("libssl3", "3.0.9-1"),
        ("bash", "5.2-2+b1"),
        ("sed", "1:4.9-1"),
    ];
    let world =
        World::with(&packages.map(|(name, version)| {
            Deb::new(name, version).file(&format!("/usr/bin/{name}"), name)
        }));
    edit(world.in_root("/var/lib/dpkg/status"), |text| {
        text.replace("Package: libssl3\n", "Package: libssl3\nSource: openssl\n")
            .replace("Package: bash\n", "Package: bash\nSource: bash (5.2-2)\n")
    });
    write(
        world.in_root("/etc/os-release"),
        "ID=debian\nVERSION_ID=\"12\"\nVERSION_CODENAME=bookworm\n",
    );
    world
}

fn purls(bill: &Value) -> Vec<&str> {
    let components = bill["components"].as_array().unwrap().iter();
    components
        .filter_map(|component| component["purl"].as_str())
        .collect()
}

fn property<'a>(bill: &'a Value, name: &str) -> &'a Value {
    let properties = bill["metadata"]["properties"].as_array().unwrap();
    &properties
        .iter()
        .find(|property| property["name"] == name)
        .unwrap()["value"]
}

fn replay(world: &World, flags: &str) -> Run {
    world.run(&format!("replay run.bundle --policy policy.toml {flags}"))
}

#[test]
fn purls_name_the_release_and_the_source_and_gitlab_is_told_the_system() {
    let world = world();
    world.bundle();
    let bill = replay(&world, "--format cyclonedx").json;
    assert_eq!(
        purls(&bill),
        [
            "pkg:deb/debian/bash@5.2-2%2Bb1?arch=amd64&distro=debian-12&upstream=bash%405.2-2",
            "pkg:deb/debian/libssl3@3.0.9-1?arch=amd64&distro=debian-12&upstream=openssl",
            "pkg:deb/debian/sed@1:4.9-1?arch=amd64&distro=debian-12",
        ]
    );
    let names = [
        "meta:schema_version",
        "container_scanning:operating_system:name",
        "container_scanning:operating_system:version",
        "container_scanning:image:name",
        "container_scanning:image:tag",
    ];
    assert_eq!(
        json!(names.map(|name| property(&bill, &format!("gitlab:{name}")))),
        json!(["1", "debian", "12", "distproof", "observed"])
    );
}

#[test]
fn a_bill_of_two_systems_keeps_them_apart_and_can_be_split() {
    let world = world();
    world.bundle().edit_observation(|observation| {
        let mut other = observation["roots"][0].clone();
        other["id"] = 1.into();
        other["distribution"] = json!({ "id": "ubuntu", "version": "../24.04" });
        observation["roots"].as_array_mut().unwrap().push(other);
        let mut packages = observation["packages"].as_array_mut().unwrap().iter_mut();
        let moved = packages.find(|package| package["name"] == "sed").unwrap();
        moved["root"] = 1.into();
        for file in observation["files"].as_array_mut().unwrap() {
            if file["path"].as_str().unwrap().contains("sed") {
                file["root"] = 1.into();
            }
        }
    });
    let mixed = replay(&world, "--format cyclonedx");
    mixed.says("several operating systems");
    assert!(
        purls(&mixed.json)[2].starts_with("pkg:deb/ubuntu/sed@"),
        "{:?}",
        purls(&mixed.json)
    );

    assert!(
        !replay(&world, "--report cyclonedx={system}.json")
            .stderr
            .contains("several")
    );
    let [debian, ubuntu] = ["debian-12.json", "ubuntu-.._24.04.json"]
        .map(|name| serde_json::from_slice::<Value>(&fs::read(world.path(name)).unwrap()).unwrap());
    assert_eq!(
        [purls(&debian), purls(&ubuntu)].concat(),
        purls(&mixed.json)
    );
    assert_ne!(debian["serialNumber"], ubuntu["serialNumber"]);
    assert_eq!(
        property(
            &ubuntu,
            "gitlab:container_scanning:operating_system:version"
        ),
        "../24.04"
    );
}
