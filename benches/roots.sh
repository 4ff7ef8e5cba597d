#!/usr/bin/env bash
# Proves real Debian roots, at rest and running, and prints the table in docs/real-roots.md.
#
#     benches/roots.sh FOLDER
#
# Needs root, mmdebstrap, python3, a release build, and Debian's mirror in apt's sources. Roots that
# are already in FOLDER are used again.
set -euo pipefail
distproof=$(realpath "${CARGO_TARGET_DIR:-$(dirname "$0")/../target}/release/distproof")
mkdir -p "$1" && cd "$1"
export DISTPROOF_HOME=$PWD/home
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p)

bootstrap() { env -u APT_CONFIG mmdebstrap -q --mode=root --include=python3,nginx-light "$@" "$mirror"; }
for suite in bookworm trixie; do
    [[ -d $suite ]] || bootstrap --variant=minbase $suite $suite
done
if [[ ! -d arm64 ]]; then
    # Nothing of another architecture can run here, so dpkg's database is written from the archives.
    bootstrap --variant=extract --architectures=arm64 --include=base-files,coreutils --skip=cleanup,essential/unlink trixie arm64
    mkdir -p arm64/var/lib/dpkg/info
    for deb in arm64/var/cache/apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -t | cut -c2- >"arm64/var/lib/dpkg/info/$(dpkg-deb -f "$deb" Package).list"
        { dpkg-deb -f "$deb"; echo; } >>arm64/var/lib/dpkg/status
    done
fi

row() {
    local name=$1
    shift
    { "$distproof" check --format json "$@" || true; } | tee "$name.json" | python3 -c '
import collections, json, sys
verdict = json.load(sys.stdin)
files = verdict["files"]
claimed = [file for file in files if "package" in file and file.get("reason") not in ("relocated", "generated")]
states = collections.Counter(file.get("reason", file["status"]) for file in claimed)
print("|", " | ".join(map(str, [sys.argv[1], len(claimed), states["verified"], states["configuration"], states["mismatch"],
      len(files) - len(claimed), verdict["outcome"]])), "|")' "$name"
}

echo '| subject | packaged files | verified | edited configuration | mismatch | other files | outcome |'
echo '| --- | --- | --- | --- | --- | --- | --- |'
for root in bookworm trixie arm64; do
    row "$root at rest" --root $root
done
for root in bookworm trixie; do
    chroot $root python3 -c 'import ssl, sqlite3, time; time.sleep(600)' &
    python=$!
    # No socket is opened, and the worker ends with its master.
    echo 'daemon off; pid /tmp/pid; error_log /tmp/log; events {}' >$root/tmp/nginx.conf
    chroot $root nginx -c /tmp/nginx.conf &
    nginx=$!
    sleep 3
    row "$root python3" --pid $python
    row "$root nginx" --pid $nginx --pid "$(pgrep -P $nginx)"
    kill $python $nginx
    wait || true
    rm -f $root/tmp/{nginx.conf,pid,log}
done
for root in bookworm trixie arm64; do
    rm -rf changed && cp -a $root changed
    printf X | dd of="$(echo changed/usr/lib/*/libssl.so.3)" bs=1 seek=4096 conv=notrunc status=none
    row "$root, one byte changed" --root changed
done
rm -rf changed
