"""The benchmark's tenfold rows: each times one kind of work at two sizes."""

import base64
import hashlib
import io
import json
import sqlite3
import struct
import tarfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from measure import DISTPROOF, PROJECT, Command, compare, memory, shell, within

HASH = "a" * 64


def tenfold(work: str, count: int, command_for: Callable[[int], Command]) -> None:
    large, small = compare(command_for(count), command_for(count // 10), runs=3)
    within(work.format(f"{count:,}"), large, f"{count // 10:,}", small)


def put(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def incomplete(*arguments: str) -> Command:
    """A run for which no evidence exists, so that it must do all the work and then exit 3."""
    return ["sh", "-c", 'DISTPROOF_HOME=growth/home "$@"; test $? = 3', "sh", DISTPROOF, *arguments]


def watched(kind: str) -> Callable[[int], Command]:
    return lambda count: [DISTPROOF, "observe", "--force", "-o", "watched.json", "--", "./many", kind, str(count), "libraries"]


def listed(count: int) -> str:
    put("list", "".join(f"{HASH}  /opt/{n % (count // 20)}/{n}\n" for n in range(count)))
    shell(f"{DISTPROOF} retain list --offline --force -o list-{count} 2>&1")
    return f"list-{count}"


def excused_files(count: int) -> Command:
    excuses = "".join(f'[[excuse]]\npath = "/opt/{n}/**"\nreason = "ours"\n' for n in range(count // 20))
    put(f"excuses-{count}.toml", f'version = 1\n[[pin]]\nsha256 = "{HASH}"\npath = "/opt/0/0"\nreason = "ours"\n{excuses}')
    return [DISTPROOF, "replay", listed(count), "--policy", f"excuses-{count}.toml"]


def excluded_files(count: int) -> Command:
    """dpkg lists them and they are absent, beside five times as many files of the same name."""
    root = f"growth/excluded-{count}"
    put(f"{root}/var/lib/dpkg/status", "Package: made\nVersion: 1\nArchitecture: all\nStatus: install ok installed\n")
    put(f"{root}/var/lib/dpkg/info/made.list", "".join(f"/usr/share/doc/{n}/README\n" for n in range(count)))
    for n in range(5 * count):
        put(f"{root}/app/{n}/README", "text")
    return [DISTPROOF, "observe", "--force", "-o", "watched.json", "--root", root]


def listed_packages(count: int) -> Command:
    put(f"growth/{count}.csv", "path,sha256,package,version,architecture\n" + "".join(f"/opt/{n},{HASH},made{n},1,amd64\n" for n in range(count)))
    return [DISTPROOF, "retain", f"growth/{count}.csv", "--offline", "--force", "-o", "growth/listed"]


def apk_packages(count: int) -> Command:
    root = f"growth/apk-{count}"
    put(f"{root}/lib/apk/db/installed", "".join(f"P:made{n}\nV:1-r0\nA:x86_64\nS:1\nF:usr/lib\nR:{n}\n\n" for n in range(count)))
    for n in range(count):
        put(f"{root}/usr/lib/{n}", f"\x7fELF {n}")
    return incomplete("check", "--offline", "--root", root)


def rpm_header(number: int) -> bytes:
    """An unsigned header with a name, a version, a release, an architecture and one file."""
    text, texts, integer = 6, 8, 4
    tags = [(1116, integer, ""), (1000, text, f"made{number}"), (1001, text, "1"), (1002, text, "1"), (1022, text, "x86_64"), (1117, texts, str(number)), (1118, texts, "/usr/lib/")]
    index, data = [], b""
    for tag, kind, value in tags:
        index.append(struct.pack(">4I", tag, kind, len(data), 1))
        data += bytes(4) if kind == integer else value.encode() + b"\0"
    return struct.pack(">2I", len(tags), len(data)) + b"".join(sorted(index)) + data


def rpm_packages(count: int) -> Command:
    root = f"growth/rpm-{count}"
    for n in range(count):
        put(f"{root}/usr/lib/{n}", f"\x7fELF {n}")
    Path(root, "var/lib/rpm").mkdir(parents=True)
    with closing(sqlite3.connect(f"{root}/var/lib/rpm/rpmdb.sqlite")) as database, database:
        database.execute("CREATE TABLE Packages (hnum INTEGER PRIMARY KEY AUTOINCREMENT, blob BLOB NOT NULL)")
        database.executemany("INSERT INTO Packages (blob) VALUES (?)", ((rpm_header(n),) for n in range(count)))
    return incomplete("check", "--offline", "--root", root)


def tar_of(members: dict[str, bytes]) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def image_files(count: int) -> Command:
    """Each layer adds 500 files, and deletes one of the layer below."""
    layers = {f"{n}.tar": tar_of({f"opt/{n}/{file}": b"text" for file in range(500)} | {f"opt/{n - 1}/.wh.0": b""}) for n in range(count // 500)}
    digests = [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in layers.values()]
    configuration = json.dumps({"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": digests}}).encode()
    name = f"{hashlib.sha256(configuration).hexdigest()}.json"
    manifest = json.dumps([{"Config": name, "RepoTags": [], "Layers": list(layers)}]).encode()
    Path(f"growth/{count}.tar").write_bytes(tar_of({"manifest.json": manifest, name: configuration} | layers))
    return incomplete("check", "--offline", "--image", f"growth/{count}.tar")


def attested_files(count: int) -> Command:
    """Each file has an attestation of its own."""
    root, envelopes = f"growth/built-{count}", []
    for n in range(count):
        put(f"{root}/opt/{n}", content := f"\x7fELF {n}")
        subject = {"name": str(n), "digest": {"sha256": hashlib.sha256(content.encode()).hexdigest()}}
        statement = json.dumps({"_type": "https://in-toto.io/Statement/v1", "subject": [subject], "predicateType": "https://slsa.dev/provenance/v1", "predicate": {}})
        put("growth/signed", f"DSSEv1 28 application/vnd.in-toto+json {len(statement)} {statement}")
        signature = shell("openssl pkeyutl -sign -rawin -inkey growth/key.pem -in growth/signed | base64 -w0")
        envelopes.append({"payloadType": "application/vnd.in-toto+json", "payload": base64.b64encode(statement.encode()).decode(), "signatures": [{"sig": signature}]})
    put(f"{root}.jsonl", "".join(json.dumps(envelope) + "\n" for envelope in envelopes))
    return ["env", f"DISTPROOF_HOME={root}.home", DISTPROOF, "check", "--offline", "--root", root, "--from", f"{root}.jsonl", "--policy", "growth/builder.toml"]


def growth() -> None:
    shell(
        f"""
        gcc -O2 -Wall -Werror -o many '{PROJECT}/benches/many.c' -pthread -ldl
        rm -rf growth; mkdir -p growth libraries; echo 'int one;' | gcc -xc -shared -o libraries/one -
        for n in $(seq 0 1199); do cp libraries/one libraries/$n.so; done
        openssl genpkey -algorithm ed25519 -out growth/key.pem; openssl pkey -in growth/key.pem -pubout -out growth/public.pem
        """
    )
    put("growth/builder.toml", 'version = 1\n[[builder]]\nname = "Benchmark"\nkey = "public.pem"\npaths = ["/opt/**"]\n')
    tenfold("`observe`, {} pieces of generated code", 4000, watched("code"))
    tenfold("`observe`, {} threads", 8000, watched("threads"))
    tenfold("`observe`, {} libraries", 1200, watched("libraries"))
    tenfold("`observe --root`, {} files that dpkg excluded", 4000, excluded_files)
    tenfold("`replay`, {} files, with an excuse for each 20", 20_000, excused_files)
    tenfold("`retain`, a list of {} packages", 30_000, listed_packages)
    tenfold("`check --root`, {} APK packages", 10_000, apk_packages)
    tenfold("`check --root`, {} RPM packages", 10_000, rpm_packages)
    tenfold("`check --image`, {} files, with a layer for each 500", 50_000, image_files)
    tenfold("`check --root`, {} attestations", 1000, attested_files)
    bundle = listed(200_000)
    for form in ("text", "json", "markdown", "html", "junit", "sarif", "cyclonedx", "csv"):
        peak = memory(incomplete("replay", bundle, "--format", form))
        print(f"| `replay --format {form}`, 200,000 unverified files, peak memory | | | | {peak} MiB |")
