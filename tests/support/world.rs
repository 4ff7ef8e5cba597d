//! A scratch folder with a signed repository, a root installed from it, and a policy for its key.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use md5::Digest;
use tar::EntryType;

use super::run::compile;
use super::{BundleFolder, Deb, Key, Repository, Run, Subject, write};

/// Code, since it begins like an ELF file.
pub(crate) const LIBRARY: &str = "/usr/lib/libdemo.so.1";

const HOSTILE_NAMES: [&[u8]; 5] = [
    b"<img src=x onerror=alert(1)>&amp;\"']]>",
    b"a|b\n# heading\r\n| c | [link](x) `d` *e* ~~f~~ \\| www.example.org {0}",
    b"x;=1+1,\"=2\t",
    b"\x1b[2J\x07\xc2\x9b\xe2\x80\xae\xef\xbf\xbf",
    b"bad\xff\xfe $(touch pwned)",
];

pub(crate) fn demo(version: &str) -> Deb {
    Deb::new("libdemo", version).file(LIBRARY, format!("\x7fELF demo {version}"))
}

/// Commands run in the folder, which holds `root`, `repo`, `policy.toml` and `key.asc`.
pub(crate) struct World {
    folder: tempfile::TempDir,
    pub(crate) key: Key,
    pub(crate) repository: Repository,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::with(&[demo("1.0")])
    }

    pub(crate) fn with(debs: &[Deb]) -> Self {
        let key = Key::new();
        let world = Self {
            folder: tempfile::tempdir().unwrap(),
            repository: Repository::new(&key, debs),
            key,
        };
        for folder in ["bin", "lib"] {
            fs::create_dir_all(world.in_root("/usr").join(folder)).unwrap();
            symlink(format!("usr/{folder}"), world.in_root(folder)).unwrap();
        }
        write(world.in_root("/var/lib/dpkg/status"), "");
        debs.iter().for_each(|deb| world.install(deb));
        world.publish(&world.repository);
        write(world.path("key.asc"), world.key.armored());
        world.policy("", "");
        world
    }

    /// With no package database, and an empty `repo`.
    pub(crate) fn without_database() -> Self {
        let world = Self::with(&[]);
        fs::remove_dir_all(world.in_root("/var/lib/dpkg")).unwrap();
        fs::remove_dir_all(world.path("repo")).unwrap();
        fs::create_dir(world.path("repo")).unwrap();
        world
    }

    /// With this machine's loader and C library as a package, so that a process can run on the root.
    pub(crate) fn runnable(debs: &[Deb]) -> Self {
        let subject = Subject::start(&mut Command::new(Subject::program()));
        let maps = fs::read_to_string(format!("/proc/{}/maps", subject.pid())).unwrap();
        let mapped = |part: &str| {
            fs::read(
                maps.split_whitespace()
                    .find(|word| word.contains(part))
                    .unwrap(),
            )
            .unwrap()
        };
        let libc = Deb::new("libc", "2.0")
            .file("/lib/ld.so", mapped("/ld-"))
            .file("/lib/libc.so.6", mapped("/libc.so"));
        let world = Self::with(&[debs, &[libc]].concat());
        // Written by another process, since a test that forks meanwhile would keep it open for writing.
        super::shell(
            &world.in_root("/lib"),
            "cp ld.so copy && chmod 755 copy && mv copy ld.so",
        );
        write(
            world.in_root("/opt/app/server"),
            fs::read(Subject::program()).unwrap(),
        );
        world
    }

    /// As [`Self::runnable`], with `job.c` as the server, which the policy excuses, and a `plugin.so`.
    pub(crate) fn for_jobs(debs: &[Deb]) -> Self {
        static PROGRAMS: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
            [
                compile("job", include_str!("job.c"), "-pthread -ldl"),
                compile("plugin.so", "int plugin(void) { return 1; }", "-shared"),
            ]
        });
        let world = Self::runnable(debs);
        write(
            world.in_root("/opt/app/server"),
            fs::read(&PROGRAMS[0]).unwrap(),
        );
        write(world.path("plugin.so"), fs::read(&PROGRAMS[1]).unwrap());
        world.policy("", "[[excuse]]\npath = \"**/server\"\nreason = \"ours\"");
        world
    }

    /// A launch with every status, and with names that try to be markup, formulas and escapes. It writes
    /// `run.bundle` and `report.FORMAT` for each format.
    pub(crate) fn hostile(formats: &[&str]) -> (Self, Run) {
        use std::os::unix::ffi::OsStrExt;
        let world = Self::for_jobs(&[
            demo("1.0"),
            Deb::new("other", "=1+<b>|\"x").file("/usr/lib/other.so", "other"),
        ]);
        write(world.in_root(LIBRARY), "changed");
        write(world.path("pinned"), "pinned");
        let pin = format!(
            "[[pin]]\nsha256 = \"{}\"\nreason = \"<i>ours</i>\"",
            super::sha256("pinned")
        );
        world.policy(
            "",
            &format!("[[excuse]]\npath = \"**/server\"\nreason = \"ours\"\n{pin}"),
        );
        let reports: String = formats
            .iter()
            .map(|format| format!("--report {format}=report.{format} "))
            .collect();
        let arguments = world.job_arguments(
            &format!("-o run.bundle {reports}"),
            &format!("code root{LIBRARY} code root/usr/lib/other.so code pinned"),
        );
        let (flags, job) = arguments.split_once(" -- ").unwrap();
        let mut command = world.command(flags);
        command
            .args([
                "--label",
                "@SUM(1)==cmd|'/c x'!A1\n</title><script>alert(1)</script>",
                "--",
            ])
            .args(job.split_whitespace());
        for name in HOSTILE_NAMES.map(OsStr::from_bytes) {
            write(world.path("").join(name), name.as_bytes());
            command.arg("code").arg(name);
        }
        let run = Run::of(&mut command);
        (world, run)
    }

    /// Writes `NAME.pem` and `NAME.pub` for `ed25519` and for `p256`. They are test keys, made from `seed`.
    pub(crate) fn signing_keys(&self, seed: u8) {
        use ed25519_dalek::pkcs8::{EncodePrivateKey as _, EncodePublicKey as _};
        use p256::pkcs8::{EncodePrivateKey as _, EncodePublicKey as _};
        let (edwards, nist) = (
            ed25519_dalek::SigningKey::from_bytes(&[seed; 32]),
            p256::SecretKey::from_slice(&[seed; 32]).unwrap(),
        );
        write(
            self.path("ed25519.pem"),
            edwards.to_pkcs8_pem(Default::default()).unwrap().as_bytes(),
        );
        write(
            self.path("ed25519.pub"),
            edwards
                .verifying_key()
                .to_public_key_pem(Default::default())
                .unwrap(),
        );
        write(
            self.path("p256.pem"),
            nist.to_pkcs8_pem(Default::default()).unwrap().as_bytes(),
        );
        write(
            self.path("p256.pub"),
            nist.public_key()
                .to_public_key_pem(Default::default())
                .unwrap(),
        );
    }

    pub(crate) fn job_arguments(&self, flags: &str, steps: &str) -> String {
        format!(
            "check --sysroot root --from repo --offline --policy policy.toml --format json {flags} \
             -- root/lib/ld.so --library-path root/lib root/opt/app/server {steps}"
        )
    }

    /// Launches the server with these steps of `job.c`.
    pub(crate) fn job(&self, flags: &str, steps: &str) -> Run {
        self.run(&self.job_arguments(flags, steps))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn in_root(&self, path: &str) -> PathBuf {
        self.path("root").join(path.trim_start_matches('/'))
    }

    /// Also empties the store, so that only this evidence is found.
    pub(crate) fn publish(&self, repository: &Repository) {
        repository.publish(&self.path("repo"));
        let _ = fs::remove_dir_all(self.path("home"));
    }

    /// `top` stands before the publisher; `rest` continues its table.
    pub(crate) fn policy(&self, top: &str, rest: &str) {
        let publisher = format!(
            "[[publisher]]\nname = \"Example\"\nfingerprints = [\"{}\"]\nkeyring = \"key.asc\"",
            self.key.fingerprint()
        );
        write(
            self.path("policy.toml"),
            format!("version = 1\n{top}\n{publisher}\n{rest}\n"),
        );
    }

    /// Does what dpkg does, replacing any other version of the same architecture.
    pub(crate) fn install(&self, deb: &Deb) {
        let info = |suffix: &str| {
            self.in_root(&format!(
                "/var/lib/dpkg/info/{}:{}.{suffix}",
                deb.name, deb.architecture
            ))
        };
        for path in fs::read_to_string(info("list")).unwrap_or_default().lines() {
            let _ = fs::remove_file(self.in_root(path));
        }
        for (kind, path, content) in &deb.members {
            let target = String::from_utf8_lossy(content).into_owned();
            fs::create_dir_all(self.in_root(path).parent().unwrap()).unwrap();
            match *kind {
                EntryType::Symlink => symlink(target, self.in_root(path)).unwrap(),
                EntryType::Link => {
                    fs::hard_link(self.in_root(&target), self.in_root(path)).unwrap()
                }
                _ => write(self.in_root(path), content),
            }
        }
        write(
            info("list"),
            deb.members
                .iter()
                .map(|(_, path, _)| format!("/{path}\n"))
                .collect::<String>(),
        );
        deb.scripts
            .iter()
            .for_each(|(name, content)| write(info(name), content));
        self.write_md5sums(deb);

        let status = self.in_root("/var/lib/dpkg/status");
        let text = fs::read_to_string(&status).unwrap();
        let is_replaced = |stanza: &&str| {
            stanza.starts_with(&format!("Package: {}\n", deb.name))
                && stanza.contains(&deb.architecture)
        };
        let others: String = text
            .split_inclusive("\n\n")
            .filter(|stanza| !is_replaced(stanza))
            .collect();
        let conffiles: String = deb
            .conffiles
            .iter()
            .map(|path| format!(" {path} {:032}\n", 0))
            .collect();
        write(
            status,
            format!(
                "{others}{}Status: install ok installed\nConffiles:\n{conffiles}\n",
                deb.control()
            ),
        );
    }

    /// Makes dpkg's checksums fit whatever is on disk.
    pub(crate) fn write_md5sums(&self, deb: &Deb) {
        let line = |path: &String| {
            Some(format!(
                "{}  {path}\n",
                hex::encode(md5::Md5::digest(fs::read(self.in_root(path)).ok()?))
            ))
        };
        let sums: String = deb
            .members
            .iter()
            .filter_map(|(_, path, _)| line(path))
            .collect();
        write(
            self.in_root(&format!(
                "/var/lib/dpkg/info/{}:{}.md5sums",
                deb.name, deb.architecture
            )),
            sums,
        );
    }

    /// The unpackaged `/opt/app/server` under the root's own loader, in the root as its folder.
    pub(crate) fn server(&self, steps: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(self.in_root("/lib/ld.so"));
        command
            .arg("--library-path")
            .arg(self.in_root("/lib"))
            .arg(self.in_root("/opt/app/server"));
        command
            .args(steps)
            .current_dir(self.path("root"))
            .env_clear();
        command
    }

    pub(crate) fn start(&self, steps: &str) -> Subject {
        Subject::start(&mut self.server(&steps.split_whitespace().collect::<Vec<_>>()))
    }

    /// With an empty PATH, so that apt is out of reach.
    pub(crate) fn command_of(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(arguments.split_whitespace())
            .current_dir(self.folder.path());
        command
            .env_clear()
            .env("PATH", "")
            .env("DISTPROOF_HOME", self.path("home"));
        command
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        self.command_of(env!("CARGO_BIN_EXE_distproof"), arguments)
    }

    /// As `nobody` if the tests run as root, who then gets a copy of the program and the folder.
    pub(crate) fn unprivileged(&self, arguments: &str) -> Command {
        if !rustix::process::geteuid().is_root() {
            return self.command(arguments);
        }
        super::shell(
            &self.path(""),
            &format!(
                "cp '{}' distproof; chmod 777 .",
                env!("CARGO_BIN_EXE_distproof")
            ),
        );
        let mut command = self.command_of(self.path("distproof"), arguments);
        command.uid(65534).gid(65534);
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Checks the root at rest.
    pub(crate) fn check(&self, more: &str) -> Run {
        self.run(&format!(
            "check --root root --from repo --offline --policy policy.toml --format json {more}"
        ))
    }

    pub(crate) fn check_process(&self, subject: &Subject, more: &str) -> Run {
        self.run(&format!(
            "check --pid {} --sysroot root --from repo --offline --policy policy.toml --format json {more}",
            subject.pid()
        ))
    }

    /// Writes `run.bundle` for the root at rest.
    pub(crate) fn bundle(&self) -> BundleFolder {
        assert_ne!(self.check("-o run.bundle --force").code, Some(2));
        BundleFolder(self.path("run.bundle"))
    }

    /// Writes a bundle of the root at rest, as if that host had been observed at that time.
    pub(crate) fn night(&self, bundle: &str, host: &str, time: &str) -> BundleFolder {
        fs::create_dir_all(self.path(bundle).parent().unwrap()).unwrap();
        assert_ne!(self.check(&format!("-o {bundle}")).code, Some(2));
        let bundle = BundleFolder(self.path(bundle));
        bundle.edit_observation(|observation| {
            observation["host"] = host.into();
            observation["started_at"] = time.into();
            observation["ended_at"] = time.into();
        });
        bundle
    }

    pub(crate) fn replay(&self, more: &str) -> Run {
        self.run(&format!(
            "replay run.bundle --policy policy.toml --format json {more}"
        ))
    }
}
