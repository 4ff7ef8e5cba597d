use super::read;
use crate::messages::error::ErrorKind;
use crate::verify::trust::{LockedArchive, LockedHash, LockedPackage, Origin};

/// Replaces `$A` and `$B` with the digits of a SHA-256 hash, and `$MD5` with those of an MD5 hash.
fn filled(lock: &str) -> String {
    lock.replace("$A", &"a".repeat(64))
        .replace("$B", &"B".repeat(64))
        .replace("$MD5", &"5".repeat(32))
}

fn describe(package: &LockedPackage) -> String {
    let describe_archive = |archive: &LockedArchive| {
        let hash = match archive.hash {
            LockedHash::Sha256(digest) => &digest.to_string()[..2],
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
    let version = package.version.as_deref().unwrap_or("?");
    format!("{} {version}: {origin}", package.name)
}

#[track_caller]
fn assert_reads(lock: &str, expected: &[&str]) {
    let packages = read(&filled(lock)).unwrap().unwrap().packages;
    assert_eq!(packages.iter().map(describe).collect::<Vec<_>>(), expected);
}

#[test]
fn uv() {
    let lock = r#"version = 1
requires-python = ">=3.11"
[[package]]
name = "A_a"
version = "1.0+CPU"
source = { registry = "https://example.org/simple" }
sdist = { url = "https://example.org/a.zip", hash = "md5:$MD5" }
wheels = [{ url = "https://example.org/a%2B.whl", hash = "sha256:$A" }, { url = "unhashed.whl" }]
[[package]]
name = "b"
source = { path = "dist/b.whl" }
wheels = [{ filename = "b.whl", hash = "sha256:$B" }]
[[package]]
name = "c"
source = { registry = "wheels" }
wheels = [{ path = "c.whl", hash = "sha256:$A" }]
[[package]]
name = "d"
source = { virtual = "." }
[[package]]
name = "e"
source = { git = "https://example.org/e" }
"#;
    assert_reads(
        lock,
        &[
            "a-a 1.0+cpu: [aa a+.whl https://example.org/a%2B.whl, \
             MD5 a.zip https://example.org/a.zip]",
            "b ?: [bb b.whl dist/b.whl]",
            "c ?: [aa c.whl wheels/c.whl]",
            "d ?: folder .",
            "e ?: repository",
        ],
    );
}

#[test]
fn poetry_2() {
    let lock = r#"[[package]]
name = "a"
version = "1"
files = [{ file = "a.whl", hash = "sha256:$A" }]
source = { type = "legacy", url = "https://example.org/simple" }
[[package]]
name = "b"
version = "2"
files = [{ file = "b.whl", hash = "sha256:$B" }]
source = { type = "file", url = "dist/b.whl" }
[[package]]
name = "c"
version = "3"
source = { type = "directory", url = "../c" }
[metadata]
lock-version = "2.1"
content-hash = "0"
"#;
    assert_reads(
        lock,
        &[
            "a 1: [aa a.whl]",
            "b 2: [bb b.whl dist/b.whl]",
            "c 3: folder ../c",
        ],
    );
}

#[test]
fn poetry_1_gives_each_version_its_own_files() {
    let lock = r#"package = [
    { name = "a-a", version = "1" }, { name = "a-a", version = "2" }, { name = "b", version = "3" },
]
[metadata]
lock-version = "1.1"
content-hash = "0"
[metadata.files]
"A.a" = [
    { file = "a_a-1-py3-none-any.whl", hash = "sha256:$A" },
    { file = "a-a-2.tar.gz", hash = "sha256:$B" },
]
b = [{ file = "b.egg", hash = "sha256:$A" }]
"#;
    assert_reads(
        lock,
        &[
            "a-a 1: [aa a_a-1-py3-none-any.whl]",
            "a-a 2: [bb a-a-2.tar.gz]",
            "b 3: [aa b.egg]",
        ],
    );
}

#[test]
fn pylock() {
    let lock = r#"lock-version = "1.0"
[[packages]]
name = "a"
version = "1"
wheels = [{ name = "a.whl", path = "w/x", hashes = { md5 = "$MD5", sha256 = "$A" } }]
[[packages]]
name = "b"
archive = { url = "file:///w/b%20.zip", hashes = { sha256 = "$A", sha512 = "$A$B" } }
[[packages]]
name = "c"
directory = { path = "c" }
[[packages]]
name = "d"
vcs = { type = "git" }
[[packages]]
name = "e"
sdist = { url = "https://example.org/..%2Fe", hashes = { sha256 = "$A" } }
"#;
    assert_reads(
        lock,
        &[
            "a 1: [aa a.whl w/x]",
            "b ?: [sha512 b .zip /w/b .zip]",
            "c ?: folder c",
            "d ?: repository",
            "e ?: [aa https://example.org/..%2Fe]",
        ],
    );
}

#[test]
fn requirements() {
    let lock = r#"# A comment \
--index-url https://example.org/simple
A.a[x, y] == 1.0RC1 ; python_version < "4" \
    --hash=sha256:$A \
    --hash sha256:$B
    # via b
b===2 --hash=md5:$MD5  # --hash=sha256:$A
c @ https://example.org/c.zip#sha256=$A ; os_name == "posix"
./w/d-4-py3-none-any.whl --hash=sha256:$B
e @ git+https://example.org/e@main
-e git+https://example.org/f#egg=F
-e .[test]
--editable=file:///src/g
h @ file:///src/h
./i ; os_name == "posix"
"#;
    assert_reads(
        lock,
        &[
            "a-a 1.0rc1: [aa, bb]",
            "b 2: [MD5]",
            "c ?: [aa c.zip https://example.org/c.zip]",
            "d 4: [bb d-4-py3-none-any.whl ./w/d-4-py3-none-any.whl]",
            "e ?: repository",
            "f ?: repository",
            " ?: folder .",
            " ?: folder /src/g",
            "h ?: folder /src/h",
            " ?: folder ./i",
        ],
    );
}

#[test]
fn refusals_name_the_line_and_repeat_no_address() {
    let uv = |rest: &str| format!("version = 1\nrevision = 3\n[[package]]\n{rest}\n");
    let pylock = |rest: &str| format!("lock-version = '1.0'\n[[packages]]\nname = 'a'\n{rest}\n");
    let after_good_line = |rest: &str| format!("a==1 --hash=sha256:$A\n{rest}\n");
    for (lock, expected) in [
        (uv("name = '$URL"), "line 4: not valid TOML"),
        (uv("'$URL' = 1\n'$URL' = 2"), "line 5: not valid TOML"),
        (uv("name = 'a'"), "line 3: \"source\" is missing"),
        (
            uv("name = 'a'\nsource = '$URL'"),
            "line 5: a table was expected",
        ),
        (
            uv(&format!("a = {}", "[".repeat(100_000))),
            "line 4: not valid TOML",
        ),
        (
            pylock("sdist.hashes.sha256 = '$URL'"),
            "line 4: the SHA-256 hash is not",
        ),
        (
            pylock("vcs = {}\nwheels = []"),
            "line 3: the package has more than one",
        ),
        (
            "[metadata]\ncontent-hash = ''\nhashes = {}".into(),
            "line 3: the lock is older",
        ),
        (
            "[[package]]\npython-versions = '*'".into(),
            "line 1: \"metadata\" is missing",
        ),
        ("a==1\n".into(), "line 1: a has no hash"),
        ("a\nb==1\n".into(), "line 1: a is not pinned"),
        (
            after_good_line("b==1.* --hash=sha256:$A"),
            "line 2: b is not pinned",
        ),
        (
            after_good_line("b==1 # \\\n --hash=sha256:$A"),
            "line 2: b has no hash",
        ),
        (
            after_good_line("b==1 \\\n --hash=sha256:00"),
            "line 3: the SHA-256 hash is not",
        ),
        (
            after_good_line("b==1 --hash=$URL"),
            "line 2: a hash is not hexadecimal",
        ),
        (
            after_good_line("b @ $URL"),
            "line 2: the archive has no hash",
        ),
        (
            after_good_line("$URL#sha256=$A"),
            "line 2: the archive's address names no",
        ),
        (
            after_good_line("b = $URL"),
            "line 2: this is not a valid requirement",
        ),
        (
            after_good_line("-i $URL -r other.txt"),
            "line 2: \"-r\" includes",
        ),
        (
            after_good_line("--hash=sha256:$A"),
            "line 2: this hash belongs to no",
        ),
        (
            after_good_line("--mirror=$URL"),
            "line 2: this option is not known",
        ),
    ] {
        let lock = filled(&lock).replace("$URL", "https://me:secret@example.org/a");
        let message = read(&lock).unwrap().unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
        assert!(!message.contains("secret"), "{message}");
    }
}

#[test]
fn a_later_format_needs_a_newer_release() {
    for lock in [
        "version = 2\nrequires-python = '>=3'",
        "lock-version = '2.0'",
        "[metadata]\nlock-version = '3.0'\ncontent-hash = '0'",
    ] {
        assert_eq!(
            read(lock).unwrap().unwrap_err().kind(),
            ErrorKind::Unsupported
        );
    }
}

#[test]
fn other_files_are_not_recognised() {
    for text in [
        "",
        "Notes\n",
        "$A  bin/python\n",
        "$A  @scope/a/index.js\n",
        "SHA256 (bin/python) = $A\n",
        "version = 1\n[[excuse]]\npath = '/a'\n",
        "version = 4\n[[package]]\nname = 'a'\nversion = '1.0.0'\n",
        "[project]\nversion = '1'\nrequires-python = '>=3'\n",
        "Pin each package, as in:\na==1 --hash=sha256:$A\n",
        "{\"lockfileVersion\": 3}",
        "lockfileVersion: '9.0'\n",
        "# yarn lockfile v1\na@https://example.org/a.tgz:\n  version \"1.0.0\"\n",
    ] {
        assert!(read(&filled(text)).is_none(), "{text}");
    }
}
