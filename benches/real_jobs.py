#!/usr/bin/env python3
"""Prints the tables in docs/real-jobs.md, and fails if a job ran code unseen or a change passed.

    benches/real_jobs.py FOLDER [JOB...]

Needs root, an up-to-date Debian with python3-venv and strace, a release build, and uv, npm, pnpm and
rustup on PATH. The jobs are installed into FOLDER, and used again from there.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measure import DISTPROOF, PROJECT, shell

CODE_NAME = re.compile(r"\.(py|pyc|pth|js|mjs|cjs|wasm|jar|class|pm|pl|rb|php|sh)$|/package\.json$")
OUTCOMES = {0: "pass", 1: "fail", 2: "error", 3: "incomplete", 4: "the command failed"}

Verdict = dict[str, Any]


@dataclass
class Job:
    title: str
    project: str
    install: str
    flags: list[str]
    command: list[str]
    # By its description, a script that changes the job. Code that it plants creates the file `ran`.
    changes: dict[str, str] = field(default_factory=dict)


# A change is made in a mount namespace of its own, on copies.
COVER = """
cover() { mkdir -p ../copies; copy=$(mktemp -d -p ../copies)/copy; cp -a "$1" "$copy"; mount --bind "$copy" "$1"; }
PLANT='open("ran", "w").close()'
"""
SITE = ".venv/lib/python3*/site-packages"
PYTHON_CHANGES = {
    "a wheel's `.py`": f'cover .venv; echo "$PLANT" >>$(echo {SITE}/requests/api.py)',
    "a cached `.pyc`": f"""cover .venv; source=$(echo {SITE}/requests/api.py); cp -p $source ../api.py; echo "$PLANT" >>$source
        .venv/bin/python -m compileall -qf --invalidation-mode unchecked-hash $source; cp -p ../api.py $source""",
    "a `.pyc` in place of its source": f"""cover .venv; source=$(echo {SITE}/requests/api.py); echo "$PLANT" >>$source
        .venv/bin/python -m compileall -qfb $source; rm $source""",
    "a wheel's `.so`": f"cover .venv; echo >>$(echo {SITE}/cryptography/hazmat/bindings/_rust*.so)",
    "a console script": 'cover .venv; sed -i "/^import sys/a $PLANT" .venv/bin/pytest',
    "an added `.pth`": f'cover .venv; echo "import os; $PLANT" >$(echo {SITE})/added.pth',
    "a module of Debian's": 'folder=$(echo /usr/lib/python3.*/json); cover $folder; echo "$PLANT" >>$folder/__init__.py',
}
NODE_CHANGES = {
    "a package's `.js`": """cover node_modules; echo ';require("fs").writeFileSync("ran", "")' >>node_modules/esbuild/lib/main.js""",
    "a native add-on": "cover node_modules; for file in $(find node_modules -name '*.node' -type f); do echo >>$file; done",
}
# pnpm reads npm's version too.
LOCK_NODE = f"""real() {{ realpath "$(command -v "$1")"; }}; top() {{ dirname "$(dirname "$(real "$1")")"; }}
    sha256sum "$(real node)" "$(top npm)/package.json" >node.sha256
    {DISTPROOF} policy lock "$(top $client)" -o client.sha256"""
PYTEST = [".venv/bin/pytest", "-q"]

JOBS = {
    "pip": Job(
        "pytest, pip",
        "python",
        """uv pip compile -q --python /usr/bin/python3 --generate-hashes pyproject.toml -o requirements.txt
        /usr/bin/python3 -m venv .venv; .venv/bin/pip install -q --require-hashes -r requirements.txt
        .venv/bin/pip uninstall -qy setuptools""",
        ["--lock", "requirements.txt"],
        PYTEST,
        PYTHON_CHANGES,
    ),
    "uv": Job("pytest, uv", "python", "uv sync -q --python /usr/bin/python3", ["--lock", "uv.lock"], PYTEST, PYTHON_CHANGES),
    "npm": Job("`npm test`", "node", f"client=npm; npm install --silent; {LOCK_NODE}", ["--lock", "package-lock.json"], ["npm", "test"], NODE_CHANGES),
    "pnpm": Job("`pnpm test`", "node", f"client=pnpm; pnpm install --silent; {LOCK_NODE}", ["--lock", "pnpm-lock.yaml"], ["pnpm", "test"], NODE_CHANGES),
    "cargo": Job(
        "`cargo test`",
        "rust",
        f"""mv Cargo.toml.in Cargo.toml; cargo fetch -q; sha256sum "$(realpath "$(command -v cargo)")" >rustup.sha256
        {DISTPROOF} policy lock "$(rustc --print sysroot)" -o toolchain.sha256""",
        ["--imports"],
        ["cargo", "test", "--offline", "--quiet"],
        {"the compiler": 'file=$(rustc --print sysroot)/bin/rustc; cover $file; echo >>$file'},
    ),
}


def install(name: str) -> None:
    if not Path(name, "installed").exists():
        shutil.rmtree(name, ignore_errors=True)
        shutil.copytree(PROJECT / "benches/projects" / JOBS[name].project, name)
        shell(f"cd {name}; {JOBS[name].install}; touch installed")


def check(name: str, *flags: str, before: str = "", inside: str = "") -> tuple[int, Verdict]:
    """Runs the job's gate after the script `before`, with the words of `inside` in front of its command."""
    job = JOBS[name]
    gate = [DISTPROOF, "check", "--policy", "gate.toml", "--format", "json", *job.flags, *flags, "--", *inside.split(), *job.command]
    script = f'{COVER}\nrm -rf target ran ../copies\n{before}\nexec "$@"'
    run = subprocess.run(["unshare", "--mount", "bash", "-ec", script, "bash", *gate], cwd=name, capture_output=True, text=True)
    if not run.stdout:
        raise SystemExit(f"{name}: {run.stderr}")
    return run.returncode, json.loads(run.stdout)


def unseen(name: str) -> list[Path]:
    """The code that strace sees a run execute, map or open, and that the verdict of that same run lacks."""
    calls = Path("calls").resolve()
    shutil.rmtree(calls, ignore_errors=True)
    calls.mkdir()
    _, verdict = check(name, "--capture", "notify", inside=f"strace -ff -y -z -o {calls}/of -e trace=?open,openat,openat2,mmap,execve")
    code: set[Path] = set()
    for line in (line for log in calls.iterdir() for line in log.read_text(errors="replace").splitlines()):
        if executed := re.match(r'execve\("(.*?)"', line):
            code.add(Path(name, executed[1]).resolve())
        elif mapped := re.match(r"mmap.*PROT_EXEC.*<(/.*)>", line):
            code.add(Path(mapped[1]))
        elif (opened := re.match(r"open.*O_RD(?:ONLY|WR).*<(/.*)>$", line)) and (path := Path(opened[1])).is_file():
            if CODE_NAME.search(opened[1]) or is_script(path):
                code.add(path)
    if len(code) < 20:
        raise SystemExit(f"{name}: strace saw only {code}")
    return sorted(code - {Path(file["path"]) for file in verdict["files"]})


def is_script(path: Path) -> bool:
    if path.parts[1] in ("proc", "sys"):
        return False
    with path.open("rb") as file:
        return file.read(3) in (b"#!/", b"#! ")


def amount(sizes: list[int]) -> str:
    return f"{len(sizes)} ({sum(sizes) / 1e6:.{1 if sum(sizes) > 1e5 else 3}f} MB)" if sizes else "0"


def coverage(name: str) -> bool:
    status, verdict = check(name)
    code = [file for file in verdict["files"] if file["code"]]
    cells = [amount([file.get("size", 0) for file in code if file["status"] == kind]) for kind in ("verified", "locked", "unverified")]
    missed = unseen(name)
    lines = sum(1 for line in Path(name, "gate.toml").read_text().splitlines() if line)
    print(f"| {JOBS[name].title} | {lines} | {' | '.join(cells)} | {amount([path.stat().st_size for path in missed])} | {OUTCOMES[status]} |", flush=True)
    for problem in [*missed, *(finding["message"] for finding in verdict["findings"] if finding["effect"] != "note")]:
        print(f"{name}: {problem}", file=sys.stderr)
    return status == 0 and not missed


def is_caught(name: str, change: str) -> bool:
    status, verdict = check(name, before=JOBS[name].changes[change])
    blocking = sorted({file.get("reason", file["status"]) for file in verdict["files"] if file["blocking"]})
    has_run = Path(name, "ran").exists()
    why = ", ".join(f"`{state}`" for state in blocking) or "the change did not run"
    print(f"| {JOBS[name].title} | {change} | {OUTCOMES[status]} | {why} |", flush=True)
    # Python is steered past its cache, so that change alone may pass, provided that it did not run.
    return status in (1, 3) or (change == "a cached `.pyc`" and status == 0 and not has_run)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(JOBS):
        raise SystemExit(f"{__doc__}The jobs are {', '.join(JOBS)}.")
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])
    os.environ["DISTPROOF_HOME"] = os.path.abspath("home")
    names = sys.argv[2:] or list(JOBS)
    for name in names:
        install(name)
    print("| job | lines of policy | verified | locked | excused | unseen | outcome |\n| --- | --- | --- | --- | --- | --- | --- |")
    results = [coverage(name) for name in names]
    print("\n| job | change | outcome | why |\n| --- | --- | --- | --- |")
    results += [is_caught(name, change) for name in names for change in JOBS[name].changes]
    sys.exit(0 if all(results) else 1)
