//! Scanners that read a bill offline, and say what they recognised in it.

use serde_json::{Value, json};

use crate::support::{Apk, DatabaseFormat, Rpm, Run, World, tool, write, write_rpm_database};

fn scan(world: &World, scanner: &str, arguments: &str) -> Value {
    let mut command = tool(scanner);
    command
        .args(arguments.split_whitespace())
        .current_dir(world.path(""));
    command
        .env("HOME", world.path(""))
        .env("SYFT_CHECK_FOR_APP_UPDATE", "false");
    Run::of(&mut command).exits(0).json.clone()
}

/// The system, and each package of it with its source.
fn seen_by_trivy(world: &World, bill: &str) -> (Value, Vec<String>) {
    let flags = "--offline-scan --skip-db-update --skip-version-check --disable-telemetry --scanners license --list-all-pkgs";
    let report = scan(
        world,
        "trivy",
        &format!("sbom {flags} --format json {bill}"),
    );
    let results = report["Results"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|result| result["Class"] == "os-pkgs");
    let packages = results.flat_map(|result| result["Packages"].as_array().unwrap());
    let mut packages = Vec::from_iter(packages.map(|package| {
        let text = |field: &str| package[field].as_str().unwrap_or_default().to_owned();
        format!(
            "{} from {} {}",
            text("Name"),
            text("SrcName"),
            text("SrcVersion")
        )
    }));
    packages.sort();
    (report["Metadata"]["OS"].clone(), packages)
}

#[test]
#[ignore = "needs the consumers in .ci/tools"]
fn trivy_and_syft_recognise_the_system_and_each_packages_source() {
    let world = crate::bills::world();
    world.check("--report cyclonedx=bill.json");
    let (system, packages) = seen_by_trivy(&world, "bill.json");
    assert_eq!(
        json!([system["Family"], system["Name"]]),
        json!(["debian", "12"])
    );
    assert_eq!(
        packages,
        [
            "bash from bash 5.2-2",
            "libssl3 from openssl 3.0.9-1",
            "sed from sed 1:4.9-1"
        ]
    );

    let catalogue = scan(&world, "syft", "convert bill.json -o syft-json");
    assert_eq!(
        json!([catalogue["distro"]["id"], catalogue["distro"]["versionID"]]),
        json!(["debian", "12"])
    );
    let mut packages = catalogue["artifacts"].as_array().unwrap().iter();
    assert_eq!(
        packages
            .find(|package| package["name"] == "libssl3")
            .unwrap()["metadata"]["source"],
        "openssl"
    );
}

#[test]
#[ignore = "needs the consumers in .ci/tools"]
fn trivy_recognises_each_built_in_publishers_system_even_where_nothing_is_proved() {
    let library = "/usr/lib/libssl.so.3";
    for (id, family) in [
        ("ubuntu", "ubuntu"),
        ("alpine", "alpine"),
        ("wolfi", "wolfi"),
        ("fedora", "fedora"),
        ("rhel", "redhat"),
        ("centos", "centos"),
        ("almalinux", "alma"),
        ("rocky", "rocky"),
        ("amzn", "amazon"),
        ("sles", "sles"),
        ("opensuse-leap", "opensuse-leap"),
    ] {
        let world = if id == "ubuntu" {
            crate::bills::world()
        } else {
            World::without_database()
        };
        match id {
            "ubuntu" => {}
            "alpine" | "wolfi" => Apk::new("openssl", "3.0.9-r1")
                .file(library, "code")
                .install(&world.path("root")),
            _ => {
                let package = Rpm::new("openssl", "1:3.0.9-1").file(library, "code");
                package.unpack(&world.path("root"));
                write_rpm_database(
                    &world.in_root("/var/lib/rpm"),
                    DatabaseFormat::Ndb,
                    &[package.row()],
                );
            }
        }
        write(
            world.in_root("/etc/os-release"),
            format!("ID={id}\nVERSION_ID=9.1\n"),
        );
        world.run("check --root root --offline --report cyclonedx=bill.json");
        let (system, packages) = seen_by_trivy(&world, "bill.json");
        assert_eq!(
            json!([system["Family"], system["Name"]]),
            json!([family, "9.1"])
        );
        assert!(
            packages
                .iter()
                .any(|package| package.contains("from openssl ") && package.contains("3.0.9")),
            "{id}: {packages:?}"
        );
    }
}
