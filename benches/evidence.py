"""Real Debian roots, bundles and mirror files for the benchmarks, and made-up ones of any size."""

import hashlib
import io
import json
import lzma
import os
import random
import subprocess
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from measure import DISTPROOF, PROJECT, shell

WORKLOADS = {
    "sleep": ["sleep", "3600"],
    "python3": ["python3", "-c", "import ssl, time; time.sleep(3600)"],
    "nginx": ["nginx", "-c", "/tmp/nginx.conf"],
}


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_json(path: str) -> Any:
    return json.loads(Path(path).read_text())


def apt_sources() -> dict[str, str]:
    """The address of each suite that this machine's apt knows."""
    lines = shell("apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)'").splitlines()
    return dict(line.split() for line in reversed(lines) if "/debian" in line)


def make_roots() -> None:
    """Roots of the machine's own release, whose versions the mirror still has."""
    suite = shell(". /etc/os-release; printf %s $VERSION_CODENAME")
    for name, more in [("minimal", ""), ("full", "--include=python3,nginx-light")]:
        if not Path(name).exists():
            shell(f"env -u APT_CONFIG mmdebstrap -q --mode=root --variant=minbase {more} {suite} {name}.new {apt_sources()[suite]}")
            # These two are copies of the host's, whatever their mode is there.
            shell(f"chmod a-x {name}.new/etc/hostname {name}.new/etc/resolv.conf; mv {name}.new {name}")
    Path("full/tmp/nginx.conf").write_text("daemon off; master_process off; pid /tmp/pid; error_log /tmp/log; events {}")


@contextmanager
def running(name: str) -> Iterator[str]:
    """A workload's pid. It opens no socket."""
    with subprocess.Popen(["chroot", "full", *WORKLOADS[name]], env={"PATH": "/usr/sbin:/usr/bin"}) as process:
        try:
            time.sleep(1.5)
            yield str(process.pid)
        finally:
            process.terminate()


def begin_table(folder: str) -> None:
    """Enters the folder, prepares the roots there, and prints the head of the table."""
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    os.environ.pop("RUST_BACKTRACE", None)
    os.environ["DISTPROOF_HOME"] = os.path.abspath("home")
    make_roots()
    print("| work | time | beside | time | result |\n| --- | --- | --- | --- | --- |")


def bundle(name: str) -> str:
    if not Path(f"{name}.bundle").exists():
        with running(name) as pid:
            shell(f"{DISTPROOF} check --pid {pid} -o {name}.bundle >/dev/null 2>&1")
    return f"{name}.bundle"


def archives(path: str) -> Iterator[tuple[dict[str, Any], dict[str, Any], list[tuple[str, list[dict[str, Any]]]]]]:
    """Each chain and index of a bundle, with each archive's digest and the files that it proves."""
    verdict = read_json(f"{path}/verdict.json")
    for chain in verdict["chains"]:
        for index in chain["indexes"]:
            yield chain, index, [
                (archive["sha256"], [file for file in verdict["files"] if file.get("package") == archive["package"]])
                for archive in index["archives"]
            ]


def script(path: str) -> str:
    """A shell script that checks a bundle's chain from the files as the mirror serves them."""
    lines = ["set -euo pipefail", 'work=$(mktemp -d); trap \'rm -r "$work"\' EXIT', "sum() { openssl dgst -sha256 -r \"$@\" | cut -c-64; }"]
    shell(f"gpg --dearmor <'{PROJECT}/keyrings/debian.asc' >keys.gpg")
    for chain, index, members in archives(path):
        served = f"{index['sha256']}.xz"
        if not Path(served).exists():
            address = f"{apt_sources()[chain['codename']]}dists/{chain['codename']}/{index['name']}.xz"
            shell(f"/usr/lib/apt/apt-helper -qq -o APT::Sandbox::User=root download-file {address} {served}")
        names = "|".join(files[0]["package"]["name"].replace("+", r"\+") for _, files in members)
        lines += [
            f"gpgv -q --keyring ./keys.gpg --output - {path}/blobs/sha256/{chain['sha256']} >$work/release 2>/dev/null",
            f'grep -q "^ $(sum {served}) .* {index["name"]}.xz$" $work/release',
            f"xz -dc -T0 {served} | grep -A45 -E '^Package: ({names})$' >$work/entries",
        ]
        for digest, files in members:
            archive = f"{path}/blobs/sha256/{digest}"
            wanted = " ".join(f"./{file['member']}" for file in files)
            lines += [
                f'grep -q "^SHA256: $(sum {archive})$" $work/entries',
                f"[[ $(dpkg-deb -f {archive} Version) == '{files[0]['package']['version']}' ]]",
                f"dpkg-deb --fsys-tarfile {archive} | tar -xC $work {wanted}",
                f"[[ $(cd $work; sum {wanted} | tr -d '\\n') == {''.join(file['sha256'] for file in files)} ]]",
            ]
    Path(f"{path}.sh").write_text("\n".join(lines) + "\n")
    return f"{path}.sh"


def floor_jobs(path: str) -> list[str]:
    """What must be decompressed and hashed for a bundle, as floor.rs takes it, the longest first."""
    indexes, streams, plain = [], [], []
    for chain, index, members in archives(path):
        indexes.append(f"{path}/blobs/sha256/{index['sha256']}.zst")
        plain.append(f"{path}/blobs/sha256/{chain['sha256']}")
        for digest, files in members:
            plain.append(f"{path}/blobs/sha256/{digest}")
            data = Path(plain[-1]).read_bytes()
            start = data.index(b"data.tar.xz") + 60
            with tarfile.open(fileobj=io.BytesIO(lzma.LZMADecompressor().decompress(data[start:]))) as tar:
                end = max((member := tar.getmember(f"./{file['member']}")).offset_data + member.size for file in files)
            wanted = sum(file["size"] for file in files)
            streams.append((end, f"{plain[-1]}:{start}:{end - wanted}:{wanted}"))
    return indexes + [job for _, job in sorted(streams, reverse=True)] + plain


def thin_bundles(folder: str, count: int) -> list[str]:
    """Bundles of the workloads in turn, each with an observation of its own."""
    sources = [bundle(name) for name in WORKLOADS]
    paths = [f"{folder}/{number:04}" for number in range(count)]
    for number, path in enumerate(paths):
        manifest, observation = (read_json(f"{sources[number % 3]}/{name}.json") for name in ("manifest", "observation"))
        text = json.dumps(observation | {"labels": {"run": str(number)}}, indent=2)
        Path(path).mkdir(parents=True, exist_ok=True)
        Path(path, "observation.json").write_text(text)
        Path(path, "manifest.json").write_text(json.dumps(manifest | {"observation_sha256": sha256(text.encode())}))
    return paths


def made_up(files: int, packages: int, index_megabytes: int) -> list[str]:
    """The arguments that replay a bundle of a made-up root, under a key of its own."""
    name = f"made-{files}-{packages}-{index_megabytes}"
    if not Path("made.toml").exists():
        shell("""export GNUPGHOME=$PWD/gnupg; mkdir -p -m700 gnupg; gpg -q --batch --passphrase '' --quick-gen-key Benchmark ed25519
            gpg --export >made.gpg; key=$(gpg -q --with-colons -k | grep -m1 ^fpr | cut -d: -f10)
            printf 'version = 1\\n[[publisher]]\\nname = "Benchmark"\\nfingerprints = ["%s"]\\nkeyring = "made.gpg"\\n' $key >made.toml""")
    if not Path(f"{name}.bundle").exists():
        write_made_up(Path(name), files, packages, index_megabytes)
        shell(f"""(cd {name}/repo; export GNUPGHOME=../../gnupg; gpg -q --clearsign -o InRelease Release; gpgconf --kill all)
            DISTPROOF_HOME={name}/home {DISTPROOF} check --root {name}/root --from {name}/repo --offline --policy made.toml -o {name}.bundle >/dev/null 2>&1
            rm -r {name}""")
    return [DISTPROOF, "replay", f"{name}.bundle", "--policy", "made.toml"]


def write_made_up(folder: Path, files: int, packages: int, index_megabytes: int) -> None:
    chance, info = random.Random(1), folder / "root/var/lib/dpkg/info"
    shell(f"rm -rf {folder}; mkdir -p {info} {folder}/repo")
    with open(folder / "repo/Packages", "w") as index, open(info / "../status", "w") as status:
        for number in range(packages):
            control = f"Package: made{number}\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
            tree, paths = folder / "tree", [f"usr/lib/made{number}/{file}" for file in range(files // packages)]
            shell(f"rm -rf {tree}; mkdir -p {tree}/DEBIAN {tree}/usr/lib/made{number}")
            (tree / "DEBIAN/control").write_text(control)
            for path in paths:
                (tree / path).write_text(chance.randbytes(2048).hex())
            archive = folder / f"repo/made{number}.deb"
            shell(f"dpkg-deb -z1 -b {tree} {archive} >/dev/null; cp -r {tree}/usr {folder}/root")
            (info / f"made{number}.list").write_text("".join(f"/{path}\n" for path in paths))
            status.write(f"{control}Status: install ok installed\n\n")
            index.write(f"{control}Filename: {archive.name}\nSize: {archive.stat().st_size}\nSHA256: {sha256(archive.read_bytes())}\n\n")
        filler = "".join(f"Field{line}: of a usual stanza, which has twenty\n" for line in range(16))
        for number in range(index_megabytes * 1250):
            index.write(f"Package: other{number}\n{filler}SHA256: {chance.randbytes(32).hex()}\n\n")
    shell(f"""cd {folder}/repo; printf 'Origin: Benchmark\\nSHA256:\\n %s %s Packages\\n' $(sha256sum Packages | cut -c-64) $(stat -c%s Packages) >Release""")


def ledger(folder: str, count: int) -> str:
    """Changes of ten records each. The run and the verdict are a real one's, with other digests and versions."""
    shell(f"rm -rf {folder}; {DISTPROOF} replay {bundle('python3')} --ledger {folder} >/dev/null 2>&1")
    run, verdict = map(json.loads, Path(folder, "records.jsonl").read_text().splitlines())
    kinds = ["requirement", "story", "prompt", "agent-call", "run", "verdict", "commit", "clarification", "review", "decision"]
    records: list[dict[str, Any]] = []
    for sequence in range(count):
        change, kind = sequence // 10, kinds[sequence % 10]
        name = f"{change:040x}" if kind == "commit" else f"{kind}-{change}"
        links = [] if kind == "requirement" else [f"verdict-{change}" if kind == "decision" else records[-1]["id"]]
        supplied = {"text": f"What somebody had to say about change number {change}, in a sentence", "decision": "approved"}
        record = {"run": run, "verdict": verdict}.get(kind, run | {"observed": {}, "files": [], "supplied": supplied})
        record = record | {"id": name, "kind": kind, "links": links}
        if kind == "verdict":
            digests = sorted(sha256(f"{change} {number}".encode()) for number in range(16))
            packages = [f"lib{number}={change % 100}" for number in range(6)]
            record["observed"] = record["observed"] | {"digests": digests, "packages": packages, "packages_by_family": {"deb": packages}}
        records.append(record)
    write_chain(Path(folder, "records.jsonl"), records)
    return folder


def write_chain(path: Path, records: list[dict[str, Any]]) -> None:
    previous: dict[str, Any] = {"previous": None, "previous_id": None}
    with open(path, "w") as lines:
        for sequence, record in enumerate(records):
            record = record | previous | {"sequence": sequence}
            del record["checksum"]
            body = json.dumps(record, sort_keys=True, separators=(",", ":"))
            line = f'{{"checksum":"{sha256(body.encode())}",{body[1:]}'
            lines.write(line + "\n")
            previous = {"previous": sha256(line.encode()), "previous_id": record["id"]}


def copy_zstd() -> None:
    """A real C project, from the sources of a crate that this one depends on."""
    crates = json.loads(shell(f"cd '{PROJECT}' && cargo metadata --locked --format-version 1 --filter-platform host-tuple"))["packages"]
    zstd = Path(next(crate for crate in crates if crate["name"] == "zstd-sys")["manifest_path"]).parent / "zstd/lib"
    shell(f"rm -rf zstd; cp -r '{zstd}' zstd; echo 'all: $(patsubst %.c,%.o,$(wildcard co*/*.c de*s/*.c))' >zstd/Makefile")
