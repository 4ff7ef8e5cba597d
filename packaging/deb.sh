#!/usr/bin/env bash
# Builds target/debian/distproof_VERSION_ARCH.deb, with man pages and shell completions.
#
#     packaging/deb.sh [BINARY]
#
# Needs cargo-deb (`cargo install --locked cargo-deb`) and dpkg-dev. Without BINARY it makes a release build.
set -euo pipefail
binary=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=$PWD/target
if [[ -z $binary ]]; then
    cargo build --release --locked
elif [[ ! $binary -ef target/release/distproof ]]; then
    install -D "$binary" target/release/distproof
fi

rm -rf target/manual
target/release/distproof man-pages target/manual
gzip -9n target/manual/*.1
for shell in bash zsh fish; do
    target/release/distproof completions $shell >target/manual/$shell
done
# Stripping would change the hash by which the collector names itself.
cargo deb --no-build --no-strip --locked --fast
