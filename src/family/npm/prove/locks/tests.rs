use super::read;
use crate::messages::error::ErrorKind;
use crate::verify::trust::{LockedArchive, LockedHash, LockedPackage, Origin};

/// Replaces `$512`, `$384`, `$256` and `$1` with hashes, and `$COMMIT` with 40 digits.
fn filled(lock: &str) -> String {
    lock.replace("$512", &format!("sha512-{}==", "A".repeat(86)))
        .replace("$OTHER", &format!("sha512-B{}==", "A".repeat(85)))
        .replace("$384", &format!("sha384-{}", "A".repeat(64)))
        .replace("$256", &format!("sha256-{}=", "A".repeat(43)))
        .replace("$1", &format!("sha1-{}=", "A".repeat(27)))
        .replace("$COMMIT", &"c".repeat(40))
}

fn describe(package: &LockedPackage) -> String {
    let describe_archive = |archive: &LockedArchive| {
        let hash = match archive.hash {
            LockedHash::Sha256(_) => "sha256",
            LockedHash::Sha512(_) => "sha512",
            LockedHash::Unusable(algorithm) => algorithm,
        };
        let parts = [
            Some(hash),
            archive.file_name.as_deref(),
            archive.address.as_deref(),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    let origin = match &package.origin {
        Origin::Archives(archives) => {
            let archives: Vec<_> = archives.iter().map(describe_archive).collect();
            format!("[{}]", archives.join(", "))
        }
        Origin::Folder(path) => format!("folder {path}"),
        Origin::Repository => "repository".to_owned(),
    };
    let aliases: String = package
        .aliases
        .iter()
        .map(|alias| format!(" as {alias}"))
        .collect();
    let version = package.version.as_deref().unwrap_or("?");
    format!("{} {version}{aliases}: {origin}", package.name)
}

#[track_caller]
fn assert_reads(lock: &str, expected: &[&str]) {
    let packages = read(&filled(lock)).unwrap().unwrap().packages;
    assert_eq!(packages.iter().map(describe).collect::<Vec<_>>(), expected);
}

#[test]
fn package_lock_3() {
    let lock = r#"{"lockfileVersion": 3, "packages": {
        "": {"name": "root"},
        "apps/linked": {"name": "linked"},
        "apps/loose": {},
        "node_modules/@s/a": {"version": "1.0.0", "integrity": "$1 $512 $OTHER?x",
            "resolved": "file:vendor/a.tgz"},
        "node_modules/@s/a/node_modules/inside": {"version": "1.0.0", "inBundle": true},
        "node_modules/b": {"name": "real", "version": "2.0.0", "integrity": "$384 $256",
            "resolved": "https://example.org/r%2B.tgz?k=/v"},
        "node_modules/b/node_modules/c": {"version": "3.0.0", "integrity": "$384"},
        "node_modules/d": {"version": "4.0.0"},
        "node_modules/g": {"resolved": "git+ssh://example.org/g#$COMMIT", "integrity": "$512"},
        "node_modules/w": {"link": true, "resolved": "apps/linked"}
    }}"#;
    assert_reads(
        lock,
        &[
            "@s/a 1.0.0: [sha512 a.tgz vendor/a.tgz, sha512 a.tgz vendor/a.tgz]",
            "real 2.0.0 as b: [sha256 r+.tgz https://example.org/r%2B.tgz?k=/v]",
            "c 3.0.0: [SHA-384]",
            "d 4.0.0: []",
            "g ?: repository",
            "w ?: folder apps/linked",
            " ?: folder apps/loose",
        ],
    );
}

#[test]
fn package_lock_1() {
    let lock = r#"{"lockfileVersion": 1, "dependencies": {
        "a": {"version": "npm:@s/real@1.0.0", "integrity": "$512", "dependencies": {
            "inside": {"version": "1.0.0", "bundled": true},
            "old": {"version": "0.1.0", "resolved": false, "integrity": "$1"}}},
        "f": {"version": "file:lib/f"},
        "g": {"version": "github:some/g#$COMMIT"},
        "t": {"version": "file:t.tgz", "integrity": "$512"}
    }}"#;
    assert_reads(
        lock,
        &[
            "@s/real 1.0.0 as a: [sha512]",
            "old 0.1.0: [SHA-1]",
            "f ?: folder lib/f",
            "g ?: repository",
            "t ?: [sha512 t.tgz t.tgz]",
        ],
    );
}

#[test]
fn pnpm_5_and_6() {
    for (format, key) in [
        ("5.4", "/@s/a_b/1.0.0_@s+p@2.0.0"),
        ("6.0", "/@s/a_b@1.0.0(@s/p@2.0.0)"),
    ] {
        let lock = format!(
            "lockfileVersion: {format}
dependencies:
  other: {key}
  near: link:../near
  packed: file:t.tgz
packages:
  {key}:
    resolution: {{integrity: $512}}
  file:t.tgz:
    resolution: {{integrity: $512, tarball: file:t.tgz}}
    name: t
    version: 3.0.0
"
        );
        assert_reads(
            &lock,
            &[
                "@s/a_b 1.0.0 as other: [sha512]",
                "t 3.0.0 as packed: [sha512 t.tgz t.tgz]",
                "near ?: folder ../near",
            ],
        );
    }
}

#[test]
fn pnpm_9_in_two_documents() {
    let lock = "---
lockfileVersion: '9.0'
packages:
  tool@1.0.0:
    resolution: {integrity: $1}
---
lockfileVersion: '9.0'
importers:
  .: {}
  apps/one:
    dependencies:
      two: {specifier: 'workspace:*', version: link:../two}
      x: {specifier: 'npm:@s/a@1', version: '@s/a@1.0.0(p@1.0.0(q@1.0.0))'}
  apps/two: {}
packages:
  '@s/a@1.0.0':
    resolution: {integrity: $512}
  d@file:lib:
    resolution: {directory: lib, type: directory}
  g@https://example.org/g/tar.gz/$COMMIT:
    resolution: {tarball: https://example.org/g/tar.gz/$COMMIT}
    version: 2.0.0
snapshots:
  d@file:lib:
    optionalDependencies:
      y: '@s/a@1.0.0'
";
    assert_reads(
        lock,
        &[
            "tool 1.0.0: [SHA-1]",
            "@s/a 1.0.0 as x as y: [sha512]",
            "d ?: folder lib",
            "g 2.0.0: repository",
            "two ?: folder apps/two",
            " ?: folder apps/one",
        ],
    );
}

#[test]
fn yarn_1() {
    let lock = r#"# yarn lockfile v1

"a@npm:@s/b@^1", "@s/b@>=1, <2":
  name a
  version "1.0.0"
  resolved "https://example.org/b.tgz#$COMMIT"
  integrity "$1 $512"
  dependencies:
    version "^9"

old@1:
  version "1.0.0"
  resolved "https://example.org/old.tgz#$COMMIT"

"f@file:lib":
  version "0.0.0"

"g@https://example.org/g.git":
  version "2.0.0"
  resolved "https://example.org/g.git#$COMMIT"
"#;
    assert_reads(
        lock,
        &[
            "@s/b 1.0.0 as a: [sha512 b.tgz https://example.org/b.tgz]",
            "old 1.0.0: [SHA-1 old.tgz https://example.org/old.tgz]",
            "f 0.0.0: folder lib",
            "g 2.0.0: repository",
        ],
    );
}

#[test]
fn refusals_name_the_line_and_repeat_no_address() {
    let npm = |rest: &str| format!("{{\"lockfileVersion\": 3,\n\"packages\": {rest}}}");
    let pnpm = |rest: &str| format!("lockfileVersion: '9.0'\n{rest}\n");
    let yarn = |rest: &str| format!("# yarn lockfile v1\na@1:\n{rest}\n");
    for (lock, expected) in [
        (npm("\"$URL\""), "line 2: keys with values"),
        (
            npm("{\n\"$URL\": {}, \"$URL\": {}}"),
            "line 3: not valid JSON: a key comes twice",
        ),
        (
            npm("{\"node_modules/a\": {\n\"integrity\": \"sha512-AAAA\"}}"),
            "line 3: the integrity",
        ),
        (npm("{\n\n$URL"), "line 4: not valid JSON"),
        (npm(&"{\"a\":".repeat(100_000)), "line 2: not valid JSON"),
        (npm(&"[".repeat(100_000)), "line 2: not valid JSON"),
        (
            "{\n  \"lockfileVersion\": 1,\n  \"workspaces\": {\n".into(),
            "line 3: this is a lock of",
        ),
        (pnpm("a: &x [$URL]\nb: *x"), "line 3: a YAML alias"),
        (pnpm("a: b: $URL"), "line 2: not valid YAML"),
        (pnpm("$URL: 1\n$URL: 2"), "line 3: a key comes twice"),
        (
            pnpm(&format!("a:\n{}x", "- ".repeat(100_000))),
            "line 3: values are nested",
        ),
        (pnpm(&format!("a: {}", "[".repeat(100_000))), "line 2: "),
        (
            pnpm("packages:\n  a@$URL: {}"),
            "line 3: \"resolution\" is missing",
        ),
        (
            "lockfileVersion: 4\n".into(),
            "line 1: the lock has format version 4",
        ),
        (
            yarn("  resolved \"$URL"),
            "line 3: this is not a valid line",
        ),
        (
            yarn("  resolved \"$URL\""),
            "line 2: \"version\" is missing",
        ),
        (
            yarn("  version \"1\"\n  integrity $URL"),
            "line 4: the integrity",
        ),
        (
            "# Notes\n\n__metadata:\n  version: 8\n".into(),
            "line 3: this is a lock of Yarn 2",
        ),
    ] {
        let lock = lock.replace("$URL", "https://me:secret@example.org/a");
        let message = read(&lock).unwrap().unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
        assert!(!message.contains("secret"), "{message}");
    }
}

#[test]
fn a_later_format_needs_a_newer_release() {
    for lock in [
        "{\"lockfileVersion\": 4}",
        "lockfileVersion: '10.0'",
        "# yarn lockfile v2",
    ] {
        assert_eq!(
            read(lock).unwrap().unwrap_err().kind(),
            ErrorKind::Unsupported
        );
    }
}

#[test]
fn other_files_are_not_recognised() {
    let sums = format!("{}  node_modules/@s/a/index.js\n", "a".repeat(64));
    for text in [
        "",
        &sums,
        "version = 1\n",
        "a==1 --hash=md5:00\n",
        "{\"name\": \"a\", \"dependencies\": {}}",
        "A lock starts with this line:\nlockfileVersion: '9.0'\n",
    ] {
        assert!(read(text).is_none(), "{text}");
    }
}
