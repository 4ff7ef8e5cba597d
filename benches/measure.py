"""Running and timing commands, for the benchmarks beside this file."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve()
DISTPROOF = os.environ.get("DISTPROOF", str(TARGET / "release/distproof"))

Command = Sequence[str]


def shell(script: str) -> str:
    return subprocess.run(["bash", "-euo", "pipefail", "-c", script], check=True, stdout=subprocess.PIPE, text=True).stdout


def build(*targets: str) -> list[str]:
    """Builds release targets, and gives their executables."""
    output = shell(f"cd '{PROJECT}' && cargo build --quiet --release --locked --message-format json {' '.join(targets)}")
    return [path for line in output.splitlines() if (path := json.loads(line).get("executable"))]


def once(command: Command) -> float:
    """Its time in seconds. A run that does not succeed did not do the whole work, so it is an error."""
    quiet = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_WRONLY, 0) for descriptor in (1, 2)]
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(command[0], list(command), os.environ, file_actions=quiet), 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command[:8])} gave {os.waitstatus_to_exitcode(status)}")
    return time.perf_counter() - start


def compare(*commands: Command, runs: int = 11, warm: bool = True) -> list[float]:
    """The median time of each. They take turns, so that drift touches all alike."""
    for command in commands if warm else []:
        once(command)
    rounds = [[once(command) for command in commands] for _ in range(runs)]
    return [statistics.median(times) for times in zip(*rounds)]


def memory(command: Command) -> int:
    """Its peak resident size in MiB. A child of this process would inherit this one's, so GNU time runs it."""
    once(["time", "-o", "memory.txt", "-f", "%M", *command])
    return round(int(Path("memory.txt").read_text()) / 1024)


def spelled(seconds: float) -> str:
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms" if seconds < 10 else f"{seconds:.1f} s"


def row(work: str, cost: float, beside: str, other: float, result: str) -> None:
    print(f"| {work} | {spelled(cost)} | {beside} | {spelled(other)} | {result} |", flush=True)


def faster(work: str, cost: float, beside: str, other: float) -> None:
    if other < 1.1 * cost:
        within(work, cost, beside, other)
    else:
        row(work, cost, beside, other, f"{other / cost:.1f}x faster")


def within(work: str, cost: float, beside: str, other: float) -> None:
    row(work, cost, beside, other, f"{cost / other:.2f}x the time")
