//! Makes the example bundle: two tiny programs in a root of their own, under a new key.

use std::fs;
use std::process::Command;

use crate::support::{
    Apk, BareKey, Builder, DatabaseFormat, Deb, Layer, Repository, Rpm, Run, Subject, Tarball,
    Wheel, World, apk_index, rpm_repository, shell, write, write_rpm_database,
};
use crate::unpacked;

/// The loader is the only code that runs: it maps the library, says "ready" and waits.
const LOADER: &str = r#"
static long call(long number, long a, long b, long c, long d, long e) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number;
}
void _start(void) {
    char byte;
    call(9, 0, 4096, 5, 2, call(2, (long)"/usr/lib/libgreeting.so.1", 0, 0, 0, 0));
    call(1, 1, (long)"ready\n", 6, 0, 0);
    call(0, 0, (long)&byte, 1, 0, 0);
    call(60, 0, 0, 0, 0, 0);
}"#;

/// Runs a script with the world's folder and distproof at `/mnt`, so that its results name no folder of this machine.
fn in_a_neutral_folder(world: &World, script: &str) -> Run {
    let entry = "cp $(command -v distproof) .; mount --bind . /mnt; cd /mnt; PATH=/mnt:$PATH; export DISTPROOF_HOME=/mnt/home";
    Run::of(
        super::guides::bash(world, "unshare -m bash -euc \"$0\"").arg(format!("{entry}\n{script}")),
    )
}

#[test]
#[ignore = "needs root"]
#[cfg(target_arch = "x86_64")]
fn the_example_can_be_made() {
    let build = tempfile::tempdir().unwrap();
    write(build.path().join("loader.c"), LOADER);
    write(
        build.path().join("greeting.c"),
        "const char *greeting(void) { return \"hello\"; }",
    );
    write(build.path().join("server.c"), "void _start(void) {}");
    let script = "c='cc -Os -s -nostdlib -fPIC -fno-stack-protector -Wl,-z,noseparate-code'
        $c -shared -e _start -o loader loader.c; $c -shared -o greeting greeting.c; $c -pie -Wl,-I/lib/ld-example.so -o server server.c";
    shell(build.path(), script);
    let built = |name: &str| fs::read(build.path().join(name)).unwrap();
    let world = World::with(&[
        Deb::new("example-loader", "1.0-1").file("/lib/ld-example.so", built("loader")),
        Deb::new("libgreeting1", "2.1-1").file("/usr/lib/libgreeting.so.1", built("greeting")),
    ]);
    write(world.in_root("/opt/app/server"), built("server"));
    let script = "chmod +x root/lib/ld-example.so root/opt/app/server; mount --bind root root; cd root; mkdir old; pivot_root . old; exec /opt/app/server";
    let subject = Subject::start(
        Command::new("unshare")
            .args(["--mount", "sh", "-ec", script])
            .current_dir(world.path("")),
    );
    world.policy(
        "purpose = \"historical\"\n",
        "origins = [\"Example\"]\nreason = \"the key was made for this example\"\n\n[[excuse]]\npath = \"/opt/app/**\"\nreason = \"our own build\"",
    );
    let run = in_a_neutral_folder(
        &world,
        &format!(
            "distproof check --pid {} --from repo --offline --policy policy.toml --format json -o run.bundle",
            subject.pid()
        ),
    );
    run.exits(0)
        .has("/usr/lib/ld-example.so", "verified")
        .has("/usr/lib/libgreeting.so.1", "verified")
        .has("/opt/app/server", "not-packaged");
    assert!(
        !fs::read_to_string(world.path("run.bundle/observation.json"))
            .unwrap()
            .contains(world.path("").to_str().unwrap().trim_end_matches('/'))
    );

    if let Ok(folder) = std::env::var("DISTPROOF_EXAMPLE") {
        let folder = std::path::absolute(folder).unwrap();
        shell(
            &world.path(""),
            &format!(
                "mkdir -p '{0}'; rm -rf '{0}/run.bundle'; cp -R run.bundle policy.toml key.asc '{0}'",
                folder.display()
            ),
        );
    }
}

/// The sample in `testdata/formats/1/launch`.
#[test]
#[ignore = "needs root"]
#[cfg(target_arch = "x86_64")]
fn the_sample_of_a_launch_can_be_made() {
    let build = tempfile::tempdir().unwrap();
    let (call, _) = LOADER.split_once("void _start").unwrap();
    write(
        build.path().join("tool.c"),
        format!(
            "{call}void _start(void) {{ call(60, call(85, (long)\"made\", 0644, 0, 0, 0) < 0, 0, 0, 0, 0); }}"
        ),
    );
    shell(
        build.path(),
        "cc -Os -s -nostdlib -static -fno-stack-protector -Wl,-z,noseparate-code -o tool tool.c",
    );
    let world = World::with(&[Deb::new("example-tool", "1.0-1").file(
        "/usr/bin/tool",
        fs::read(build.path().join("tool")).unwrap(),
    )]);
    world.signing_keys(7);
    let script = "chmod +x root/usr/bin/tool; echo 'Make a file.' >wish; cp ed25519.pub public.pem
        distproof ledger add requirement wish --file wish --ledger history
        distproof check --sysroot root --from repo --offline --policy policy.toml -o run.bundle --label sample=1 \
            --input wish --output made --ledger history --link wish --run-id build -- root/usr/bin/tool
        distproof ledger add decision accepted --link build-verdict --field decision=approved --field by=maintainer --ledger history
        distproof ledger checkpoint --ledger history --key ed25519.pem -o checkpoint.json
        for kind in verdict vsa provenance; do
            distproof attest sign run.bundle --policy policy.toml --key ed25519.pem --predicate $kind -o $kind.dsse.json
        done
        mkdir sample; rm -r history/index; cp -R run.bundle history policy.toml key.asc public.pem *.json sample";
    in_a_neutral_folder(&world, script).exits(0);
    shell(
        &world.path(""),
        &format!(
            "! grep -r '{}' sample",
            world.path("").file_name().unwrap().display()
        ),
    );
    if let Ok(folder) = std::env::var("DISTPROOF_SAMPLE") {
        shell(
            &world.path(""),
            &format!(
                "cp -RT sample '{}'",
                std::path::absolute(folder).unwrap().display()
            ),
        );
    }
}

/// The sample in `testdata/formats/1-entries`.
#[test]
#[ignore = "needs root"]
fn the_sample_of_a_root_can_be_made() {
    let package = Deb::new("example-data", "1.0-1")
        .file("/usr/bin/tool", "#!/bin/sh\n")
        .file("/usr/share/example/page", "page")
        .file("/usr/share/example/gone", "gone")
        .member(tar::EntryType::Symlink, "/usr/bin/alias", "tool")
        .member(tar::EntryType::Symlink, "/usr/bin/other", "tool");
    let world = World::with(&[package]);
    let updates = Repository::new(&world.key, &[])
        .field("Suite", "one-security")
        .field("Date", "Tue, 30 Dec 2025 00:00:00 UTC");
    updates.publish(&world.path("updates"));
    world.policy(
        "purpose = \"current\"\nmax_age = \"180d\"\n[require]\nmodes = true",
        "frozen = { one = \"2024-06-01\" }\n\n[[excuse]]\npath = \"/usr/bin/other\"\nwhen = [\"link-changed\"]\nreason = \"changed for this sample\"",
    );
    let script = "rm root/usr/share/example/gone; ln -sfn ../share/example/page root/usr/bin/other
        mv root/usr/share/example/page root/usr/share/example/page.aside
        printf '/usr/share/example/page\\n/usr/share/example/page.aside\\n:\\n' >root/var/lib/dpkg/diversions
        distproof check --root root --from repo --from updates --offline --policy policy.toml --at 2026-01-01 \
            -o run.tar --report json=verdict.json
        mkdir sample; cp run.tar verdict.json policy.toml key.asc sample";
    in_a_neutral_folder(&world, script).exits(0);
    if let Ok(folder) = std::env::var("DISTPROOF_ROOT_SAMPLE") {
        let folder = std::path::absolute(folder).unwrap();
        shell(
            &world.path(""),
            &format!("cp -RT sample '{}'", folder.display()),
        );
    }
}

/// The sample in `testdata/formats/1-locks`.
#[test]
#[ignore = "needs root"]
#[cfg(target_arch = "x86_64")]
fn the_sample_of_locks_can_be_made() {
    let (world, wheel, tarball) = (
        World::with(&[]),
        Wheel::new("demo", "1.0"),
        Tarball::new("demo", "1.0.0"),
    );
    wheel.install(&world.path("env/site-packages"), &[]);
    tarball.install(&world.path("node_modules/demo"));
    write(world.path("repo/wheel"), wheel.bytes());
    write(world.path("repo/tarball"), tarball.bytes());
    write(world.path("requirements.txt"), wheel.requirement());
    let lock = serde_json::json!({"lockfileVersion": 3, "packages": {"node_modules/demo": tarball.entry()}});
    write(world.path("package-lock.json"), lock.to_string());
    let locks = ["requirements.txt", "package-lock.json", "tool.sha256"]
        .map(|file| format!("[[lock]]\nfile = \"{file}\"\n"));
    let excuse =
        "[[excuse]]\npath = \"./made.py\"\nwritten_in_run = true\nreason = \"made by the job\"\n";
    write(
        world.path("policy.toml"),
        format!(
            "version = 1\n[require]\nimports = true\n{}{excuse}",
            locks.concat()
        ),
    );

    let (call, _) = LOADER.split_once("void _start").unwrap();
    let opens = [
        "env/site-packages/demo/__init__.py",
        "node_modules/demo/index.js",
        "made.py",
    ]
    .map(|name| format!("call(2, (long)\"{name}\", 0, 0, 0, 0);"));
    let steps = format!(
        "call(3, call(85, (long)\"made.py\", 0644, 0, 0, 0), 0, 0, 0, 0); {}",
        opens.concat()
    );
    write(
        world.path("tool.c"),
        format!("{call}void _start(void) {{ {steps} call(60, 0, 0, 0, 0, 0); }}"),
    );
    let script = "mkdir tool; cc -Os -s -nostdlib -static -fno-stack-protector -o tool/run tool.c
        distproof policy lock tool -o tool.sha256
        distproof check --from repo --offline --policy policy.toml -o run.tar --report json=verdict.json -- tool/run
        mkdir sample; cp run.tar verdict.json policy.toml requirements.txt package-lock.json tool.sha256 sample";
    in_a_neutral_folder(&world, script)
        .exits(0)
        .says("code files: 3 locked, 1 excused");
    if let Ok(folder) = std::env::var("DISTPROOF_LOCKS_SAMPLE") {
        let folder = std::path::absolute(folder).unwrap();
        shell(
            &world.path(""),
            &format!("cp -RT sample '{}'", folder.display()),
        );
    }
}

/// The sample in `testdata/formats/1-systems`.
#[test]
#[ignore = "needs root"]
fn the_sample_of_rpm_and_apk_can_be_made() {
    let (world, key) = (World::without_database(), &BareKey::pair()[0]);
    let mut with_sha512 = Rpm::new("second", "1:2-1").file("/usr/bin/second", "\x7fELF 2");
    with_sha512.algorithm = 10;
    let rpms = [
        Rpm::new("first", "1-1").file("/usr/bin/first", "\x7fELF 1"),
        with_sha512,
    ];
    rpms.iter()
        .for_each(|package| package.unpack(&world.path("root")));
    rpm_repository(
        &world.path("repo"),
        &Vec::from_iter(&rpms),
        "2026-01-01",
        Some(&world.key),
    );
    let rows = rpms.map(|package| package.signed(&world.key).row());
    write_rpm_database(&world.in_root("/var/lib/rpm"), DatabaseFormat::Ndb, &rows);

    let apks = ["third", "fourth"]
        .map(|name| Apk::new(name, "1-r0").file(&format!("/usr/bin/{name}"), "\x7fELF"));
    apks.iter()
        .for_each(|package| package.install(&world.path("root")));
    write(world.path("repo/signed.apk"), apks[0].signed(key));
    write(world.path("repo/unsigned.apk"), apks[1].unsigned());
    write(
        world.path("repo/APKINDEX.tar.gz"),
        apk_index(&Vec::from_iter(&apks), key),
    );
    write(world.path("key.pem"), key.pem());
    let second = format!(
        "name = \"Bare\"\nkeyring = \"key.pem\"\nfingerprints = [\"{}\"]\nallow_sha1 = true",
        key.fingerprint()
    );
    world.policy(
        "purpose = \"current\"\nmax_age = \"30d\"",
        &format!("families = [\"rpm\"]\n\n[[publisher]]\n{second}"),
    );
    let script = "distproof check --root root --from repo --offline --policy policy.toml --at 2026-01-02 -o run.tar --report json=verdict.json
        mkdir sample; cp run.tar verdict.json policy.toml key.asc key.pem sample
        cp -r repo root/var/lib/rpm/Packages.db root/lib/apk/db/installed sample";
    in_a_neutral_folder(&world, script)
        .exits(0)
        .says("code files: 4 verified");
    keep_sample(&world, "DISTPROOF_SYSTEMS_SAMPLE");
}

/// The sample in `testdata/formats/1-provenance`.
#[test]
#[ignore = "needs root"]
fn the_sample_of_an_image_with_provenance_can_be_made() {
    let (world, release) = (unpacked::unpacked(), Builder::new("Release"));
    unpacked::publish_sums(&world, &world.key, &unpacked::tarball("1"));
    write(
        world.path("repo/server.json"),
        release.attest("server", "\x7fELF server"),
    );
    world.lay_out(&world.image([Layer::new().file("opt/app/server", "\x7fELF server")]));
    world.policy(
        "",
        &(release.table(&world, "paths = [\"/opt/app/**\"]") + &unpacked::signed_by("Example")),
    );
    let script = "distproof check --image layout --from repo --offline --policy policy.toml -o run.tar --report json=verdict.json
        mkdir sample; cp run.tar verdict.json policy.toml key.asc Release.pem repo/{server.json,SUMS,tool.tgz} sample";
    in_a_neutral_folder(&world, script)
        .exits(0)
        .says("code files: 3 verified");
    keep_sample(&world, "DISTPROOF_PROVENANCE_SAMPLE");
}

/// Copies the world's `sample` to the folder that a variable names, if it is set.
fn keep_sample(world: &World, variable: &str) {
    if let Ok(folder) = std::env::var(variable) {
        let folder = std::path::absolute(folder).unwrap();
        shell(
            &world.path(""),
            &format!("cp -RT sample '{}'", folder.display()),
        );
    }
}
