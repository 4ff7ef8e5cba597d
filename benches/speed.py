#!/usr/bin/env python3
"""Prints the table in docs/speed.md.

    benches/speed.py FOLDER [PART...]

Needs root, Debian's mirror in apt's sources, and the packages mmdebstrap, debsums, gnupg, openssl, time, make and gcc.
The part `rpm` also needs rpm, `hashing` needs valgrind, `runtimes` a JDK, and it, `imports`, `lock` and `reuse` what real_jobs.py does.
What it prepares in FOLDER is used again.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import evidence
import real_jobs
import rpm_root
from fleet import fleet
from growth import growth
from measure import DISTPROOF, PROJECT, build, compare, faster, memory, row, shell, within
from reuse import reuse


def replay() -> None:
    floor = next(path for path in build("--bench", "floor") if "floor" in path)
    for name in evidence.WORKLOADS:
        bundle = evidence.bundle(name)
        ours, script, least = compare([DISTPROOF, "replay", bundle], ["bash", evidence.script(bundle)], [floor, *evidence.floor_jobs(bundle)])
        faster(f"`replay`, {name}", ours, "the script", script)
        within(f"`replay`, {name}", ours, "the floor", least)
        peak = memory([DISTPROOF, "replay", bundle])
        print(f"| `replay`, {name}, peak memory | | | | {peak} MiB |")


def check() -> None:
    for name in evidence.WORKLOADS:
        packages = sorted({file["package"]["name"] for file in evidence.read_json(f"{evidence.bundle(name)}/verdict.json")["files"]})
        with evidence.running(name) as pid:
            ours, debsums, dpkg = compare(
                [DISTPROOF, "check", "--cache", "--pid", pid], ["debsums", "--root", "full", *packages], ["dpkg", "--root", "full", "-V", *packages]
            )
        faster(f"`check --cache --pid`, {name}", ours, "`debsums`", debsums)
        faster(f"`check --cache --pid`, {name}", ours, "`dpkg -V`", dpkg)
    ours, debsums = compare([DISTPROOF, "check", "--cache", "--root", "minimal"], ["debsums", "--root", "minimal"])
    faster("`check --cache --root`, minimal Debian", ours, "`debsums`", debsums)


def hashing() -> None:
    shell("mkdir -p large; head -c 1G /dev/urandom >large/file")
    ours, theirs = [DISTPROOF, "policy", "lock", "large", "--force", "-o", "large.sha256"], ["openssl", "dgst", "-sha256", "large/file"]
    cost, other = compare(ours, theirs, runs=5)
    within("hashing 1 GiB", cost, "`openssl dgst`", other)
    # Valgrind's processor has no SHA instructions, so both sides take the path for one without them.
    shell("truncate -s 256M large/file")
    counted = "valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null {} 2>&1 | sed -n 's/.*I *refs: *//p'"
    cost, other = (int(shell(counted.format(" ".join(command))).replace(",", "")) / 1e9 for command in (ours, theirs))
    print(f"| hashing 256 MiB without SHA instructions | {cost:.1f} billion instructions | `openssl dgst` | {other:.1f} billion | {cost / other:.2f}x as many |")
    shell("rm -r large")


def first() -> None:
    """Needs apt's lists on this machine."""
    shell(f"LC_ALL=C {DISTPROOF} check --force -o first.bundle -- sleep 0 >/dev/null 2>&1; rm -rf debs; mkdir debs")
    for blob in evidence.read_json("first.bundle/manifest.json")["blobs"]:
        if blob["kind"] == "archive":
            shell(f"cp first.bundle/blobs/sha256/{blob['sha256']} debs")
    first_run = ["sh", "-ec", f"rm -rf empty; LC_ALL=C DISTPROOF_HOME=empty exec {DISTPROOF} check --offline --from debs -- sleep 0"]
    ours, script = compare(first_run, ["bash", evidence.script("first.bundle")], runs=5)
    within("the first `check -- sleep 0`", ours, "the script", script)

    shell(r"rm -rf dropped; cp -al minimal dropped; sed -i '/^Package: sed$/,/^$/s/^Version: .*/Version: 0.1/' dropped/var/lib/dpkg/status")
    lacking = ["sh", "-c", f'{DISTPROOF} check --cache --root dropped "$@"; test $? = 3', "sh"]
    repeated, offline = compare(lacking, [*lacking, "--offline"], runs=5)
    within("`check --root` again, with a version that no mirror has", repeated, "`--offline`", offline)


def lock() -> None:
    real_jobs.install("pip")
    shell("cd pip; test -d wheels || .venv/bin/pip download -q --require-hashes -r requirements.txt -d wheels")
    shell("cd pip; rm -rf root; mkdir -p root/app; .venv/bin/pip install -q --no-compile --no-index -f wheels -r requirements.txt -t root/app/site-packages")
    ours = ["sh", "-c", f"cd pip; {DISTPROOF} check --cache --root root --imports --lock requirements.txt --from wheels --offline; test $? != 2"]
    install = "cd pip; rm -rf fresh; .venv/bin/pip install -q --require-hashes --no-index -f wheels -r requirements.txt -t fresh"
    cost, other = compare(ours, ["sh", "-ec", install], runs=5)
    faster("`check --cache --lock`, pytest's environment", cost, "`pip install`", other)


def rpm() -> None:
    rpm_root.make()
    command = [DISTPROOF, "check", "--root", "rpm-root", "--policy", "rpm-policy.toml"]
    # Owners are not distproof's business, and a root without its users would make rpm object to them.
    verify = ["rpm", "--root", os.path.abspath("rpm-root"), "--dbpath", "/var/lib/rpm", "-Va", "--nodeps", "--nouser", "--nogroup"]
    first_run = ["sh", "-ec", 'rm -rf empty; DISTPROOF_HOME=empty exec "$@"', "sh", *command]
    ours, first, theirs = compare(command, first_run, verify)
    within(f"`check --root`, RPM, in {memory(command)} MiB", ours, "`rpm -Va`", theirs)
    within("`check --root`, RPM, with an empty store", first, "`rpm -Va`", theirs)


def batch() -> None:
    evidence.thin_bundles("thousand", 1000)
    evidence.thin_bundles("hundred", 100)
    command = [DISTPROOF, "replay", "--store", "home/store"]
    thousand, hundred = compare([*command, "thousand"], [*command, "hundred"], runs=5)
    (singly,) = compare(["bash", "-ec", f"for one in thousand/*; do {' '.join(command)} $one; done"], runs=1, warm=False)
    faster(f"`replay`, 1,000 thin bundles, in {memory([*command, 'thousand'])} MiB", thousand, "1,000 replays", singly)
    within("`replay`, 1,000 thin bundles", thousand, "100 bundles", hundred)


def scale() -> None:
    sizes = {
        ("50,000 files", "5,000"): [(50_000, 10, 0), (5_000, 10, 0)],
        ("1,000 packages", "100"): [(5_000, 1_000, 0), (500, 100, 0)],
        ("an index of 500 MB", "50 MB"): [(10, 1, 500), (10, 1, 50)],
    }
    for (large, usual), pair in sizes.items():
        tenfold, onefold = compare(*(evidence.made_up(*size) for size in pair), runs=5)
        within(f"`replay`, {large}, in {memory(evidence.made_up(*pair[0]))} MiB", tenfold, usual, onefold)


def watch() -> None:
    evidence.copy_zstd()
    jobs = {
        "building zstd with `make -j2`": (["make", "-B", "-j2", "-C", "zstd", "CFLAGS=-O2"], 3),
        "`dd`, 8 million one-byte calls": (["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=4000000"], 7),
        "`find` and `tar` over a root, 20 times": (["sh", "-ec", "for n in $(seq 20); do find full -size +0; tar -cf /dev/zero full; done"], 7),
    }
    watched = [[DISTPROOF, "observe", "--force", "-o", "watched.json", "--capture", capture, "--"] for capture in ("trace", "notify")]
    shell(f"gcc -O2 -Wall -Werror -o empty-filter '{PROJECT}/benches/empty_filter.c'")
    for name, (job, runs) in jobs.items():
        plain, least, *costs = compare(job, ["./empty-filter", *job], *(prefix + job for prefix in watched), runs=runs, warm=runs > 3)
        for prefix, cost in zip(watched, costs):
            within(f"`--capture {prefix[-2]}`, {name}", cost, "unwatched", plain)
        row(f"an empty filter, {name}", least, "unwatched", plain, f"{least / plain:.2f}x the time")
    job = ["sh", "-ec", "for n in $(seq 2000); do /bin/true; done"]
    plain, *costs = compare(job, *(prefix + job for prefix in watched), runs=5)
    for prefix, cost in zip(watched, costs):
        added = (cost - plain) / 2
        row(f"`--capture {prefix[-2]}`, 2,000 processes", cost, "unwatched", plain, f"{added:.2f} ms added to each")


def runtimes() -> None:
    """Programs that generate code as they run."""
    real_jobs.install("npm")
    jlink = "rm -rf runtime; exec jlink --add-modules java.se --compress=2 --output runtime"
    jobs = {"Node, `npm test`": ["env", "-C", "npm", "ROUNDS=12000", "npm", "test"], "Java, `jlink`": ["sh", "-ec", jlink]}
    for name, job in jobs.items():
        watched = {capture: [DISTPROOF, "observe", "--force", "-o", "watched.json", "--capture", capture, "--", *job] for capture in ("trace", "notify")}
        plain, *costs = compare(job, *watched.values(), runs=3)
        for capture, cost in zip(watched, costs):
            within(f"`--capture {capture}`, {name}", cost, "unwatched", plain)


def imports() -> None:
    for name, rounds in [("uv", 850), ("npm", 10_000)]:
        real_jobs.install(name)
        job = real_jobs.JOBS[name]
        # The unwatched job must be free to cache its bytecode, since losing that is part of the cost.
        inside = ["env", "-C", name, "-u", "PYTHONDONTWRITEBYTECODE", f"ROUNDS={rounds}"]
        watchers = {
            "`observe --imports`": ["observe", "--force", "-o", "watched.json", "--imports"],
            "`observe --imports --capture notify`": ["observe", "--force", "-o", "watched.json", "--imports", "--capture", "notify"],
            "`check --lock`": ["check", "--policy", "gate.toml", *job.flags],
        }
        plain, *costs = compare(inside + job.command, *([*inside, DISTPROOF, *flags, "--", *job.command] for flags in watchers.values()), runs=5)
        for watcher, cost in zip(watchers, costs):
            within(f"{watcher}, {job.title}", cost, "unwatched", plain)


def ledger() -> None:
    large, small = evidence.ledger("ledger-large", 100_000), evidence.ledger("ledger-small", 1_000)
    append = f'exec {DISTPROOF} ledger add story "story-$$-$RANDOM" --link story-0 --ledger "$0"'
    to_large, to_small = compare(["bash", "-c", append, large], ["bash", "-c", append, small], runs=51)
    within("`ledger add`, at 100,000 records", to_large, "at 1,000", to_small)
    verify, hashing = compare([DISTPROOF, "ledger", "verify", "--ledger", large], ["sha256sum", f"{large}/records.jsonl"], runs=5)
    within("`ledger verify`, 100,000 records", verify, "`sha256sum`", hashing)
    for what, target in [("a commit", f"{5000:040x}"), ("a package in 100 runs", "lib0=7")]:
        (query,) = compare([DISTPROOF, "lineage", target, "--ledger", large], runs=5)
        row(f"`lineage` of {what}, 100,000 records", query, "`sha256sum`", hashing, f"{query / hashing:.1f}x the time")


PARTS: dict[str, Callable[[], None]] = {part.__name__: part for part in (replay, check, hashing, first, lock, rpm, batch, scale, watch, runtimes, growth, imports, ledger, fleet, reuse)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PARTS):
        raise SystemExit(f"{__doc__}The parts are {', '.join(PARTS)}.")
    build("--bin", "distproof")
    evidence.begin_table(sys.argv[1])
    for name in sys.argv[2:] or PARTS:
        PARTS[name]()
