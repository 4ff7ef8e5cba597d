"""A fleet's year in one ledger: 50 hosts, each with a run of 6,000 files on 360 nights."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import evidence
from evidence import sha256
from measure import DISTPROOF, compare, memory, once, shell, within

HOSTS, NIGHTS = 50, 360
FOLDER = Path("ledger-fleet")


def size() -> int:
    return sum(path.stat().st_size for path in FOLDER.rglob("*") if path.is_file())


def attach_packages(host: int, week: int) -> dict[str, Any]:
    """Each host updates a few packages a week, and has one of its own, so no two hosts share a list."""
    packages = sorted([f"made{number}=1.{(week + number) // (4 + number)}" for number in range(120)] + [f"own{host}=1.{week}"])
    data = json.dumps({"packages": packages, "packages_by_family": {"deb": packages}, "sources": packages}).encode()
    (FOLDER / "attachments" / sha256(data)).write_bytes(data)
    return {"name": "packages.json", "sha256": sha256(data), "size": len(data)}


def fill(run: dict[str, Any], verdict: dict[str, Any]) -> None:
    """Copies a real run's two records for each host and night. A few nights are missed, and a few do not pass."""
    chance, records = random.Random(1), []
    for night in range(NIGHTS + 5):
        time = (datetime(2026, 1, 1, 2, tzinfo=UTC) + timedelta(days=night)).isoformat()
        for host in range(HOSTS):
            if (night + 17 * host) % (NIGHTS + 5) < 5:
                continue
            name, facts = f"run-{host}-{night}", verdict["observed"]
            if chance.random() < 0.01:
                outcome, code, about = chance.choice([("fail", "file-mismatch", "/usr/lib/made3/0"), *[("incomplete", "version-not-available", "made7")] * 4])
                facts = facts | {"outcome": outcome, "highlights": facts["highlights"] | {"blockers": [{"code": code, "about": about}]}}
            files = [attach_packages(host, night // 7) if file["name"] == "packages.json" else file for file in verdict["files"]]
            records.append(run | {"id": name, "observed": run["observed"] | {"host": f"host-{host:02}", "ended_at": time}})
            records.append(verdict | {"id": f"{name}-verdict", "links": [name], "observed": facts, "files": files})
    evidence.write_chain(FOLDER / "records.jsonl", records)


def fleet() -> None:
    record = [*evidence.made_up(6000, 120, 0), "--ledger", str(FOLDER)]
    shell(f"rm -rf {FOLDER}")
    once(record)
    first = size()
    # Another time of evaluation makes another verdict of the same files.
    once([*record, "--run-id", "again", "--at", "2030-01-01"])
    print(f"| a run of 6,000 files that repeats another, in a ledger | {(size() - first) / 1000:.1f} kB | the first | {first / 1000:,.0f} kB | |")
    fill(*map(json.loads, (FOLDER / "records.jsonl").read_text().splitlines()[2:]))
    runs = [DISTPROOF, "runs", "--ledger", str(FOLDER)]
    for what, command in [("`runs --package`", [*runs, "--package", "made7<1.3"]), ("`runs --format html`", [*runs, "--format", "html"])]:
        ours, hashing = compare(command, ["sha256sum", str(FOLDER / "records.jsonl")], runs=5)
        within(f"{what}, {HOSTS * NIGHTS:,} runs of 6,000 files, in {memory(command)} MiB", ours, "`sha256sum`", hashing)
