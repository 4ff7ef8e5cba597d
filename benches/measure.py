"""Running and timing commands, for the benchmarks beside this file."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
DISTPROOF = str(PROJECT / "target/release/distproof")

Command = Sequence[str]


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float


def shell(script: str) -> str:
    return subprocess.run(["bash", "-euo", "pipefail", "-c", script], check=True, stdout=subprocess.PIPE, text=True).stdout


def build(*targets: str) -> list[str]:
    """Builds release targets, and gives their executables."""
    output = shell(f"cd '{PROJECT}' && cargo build --quiet --release --locked --message-format json {' '.join(targets)}")
    return [path for line in output.splitlines() if (path := json.loads(line).get("executable"))]


def once(command: Command) -> Cost:
    """A run that does not succeed would be timed for less than the whole work, so it is an error."""
    quiet = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_WRONLY, 0) for descriptor in (1, 2)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], list(command), os.environ, file_actions=quiet), 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command[:8])} gave {os.waitstatus_to_exitcode(status)}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def compare(*commands: Command, runs: int = 11, warm: bool = True) -> list[Cost]:
    """The median time and the greatest memory of each. They take turns, so that drift touches all alike."""
    for command in commands if warm else []:
        once(command)
    rounds = [[once(command) for command in commands] for _ in range(runs)]
    return [
        Cost(statistics.median(cost.seconds for cost in costs), max(cost.mebibytes for cost in costs))
        for costs in zip(*rounds)
    ]


def spelled(cost: Cost) -> str:
    return f"{cost.seconds * 1000:.0f} ms" if cost.seconds < 10 else f"{cost.seconds:.1f} s"


def row(work: str, cost: Cost, beside: str, other: Cost, result: str, goal: str, reached: bool) -> None:
    verdict = goal if reached else f"**not reached:** {goal}"
    print(f"| {work} | {spelled(cost)} | {beside} | {spelled(other)} | {result} | {verdict} |", flush=True)


def faster(work: str, cost: Cost, beside: str, other: Cost, goal: float) -> None:
    ratio = other.seconds / cost.seconds
    row(work, cost, beside, other, f"{ratio:.1f}x faster", f"{goal:g}x", ratio >= goal)


def within(work: str, cost: Cost, beside: str, other: Cost, goal: float) -> None:
    ratio = cost.seconds / other.seconds
    row(work, cost, beside, other, f"{ratio:.2f}x the time", f"at most {goal:g}x", ratio <= goal)
