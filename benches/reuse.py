"""`check --reuse` on real jobs: a hit, and the run that fills the cache, beside the job unwatched."""

from pathlib import Path

import evidence
import real_jobs
from measure import DISTPROOF, Command, compare, once, row, shell, within


def measure(job: str, prepare: str, flags: Command, command: Command) -> None:
    """The script `prepare` enters the job's folder and undoes its work, before each run of any kind."""

    def prepared(*words: str) -> Command:
        return ["sh", "-ec", f'{prepare}; exec "$@" </dev/null', "sh", *words, *command]

    check = [DISTPROOF, "check", "--reuse", "--policy", "gate.toml", *flags]
    # The first run also fetches the evidence.
    once(prepared(*check, "--"))
    shell(f"{DISTPROOF} cache clear 2>/dev/null; rm -rf ledger-reuse")
    miss = once(prepared(*check, "--"))
    (unwatched,) = compare(prepared(), runs=3, warm=False)
    hit, recorded = compare(prepared(*check, "--"), prepared(*check, "--ledger", "../ledger-reuse", "--"), runs=5)
    within(f"`check --reuse`, a miss, {job}", miss, "unwatched", unwatched)
    for what, cost in [("a hit", hit), ("a hit with `--ledger`", recorded)]:
        row(f"`check --reuse`, {what}, {job}", cost, "unwatched", unwatched, f"{cost / unwatched:.1%} of the time")


def reuse() -> None:
    real_jobs.install("uv")
    job = real_jobs.JOBS["uv"]
    measure("pytest", "cd uv; export ROUNDS=1000", [*job.flags, "--env", "ROUNDS"], [*job.command, "-p", "no:cacheprovider"])

    evidence.copy_zstd()
    Path("zstd/gate.toml").write_text('version = 1\ninclude = ["debian"]\n')
    outputs = [word for folder in ("common", "compress", "decompress") for word in ("--output", folder)]
    measure("building zstd with `make`", "cd zstd; rm -f */*.o", outputs, ["make", "CFLAGS=-O2"])
