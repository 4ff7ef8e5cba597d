#!/usr/bin/env bash
# Prints the CPU time of a cold release build and of a cold build of the tests, for each revision.
#
#     benches/build_time.sh REVISION...
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
TIMEFORMAT='%0U s user, %0S s system, %0R s elapsed'
for revision in "$@"; do
    for command in 'build --release' 'test --no-run'; do
        rm -rf "$scratch/project" && mkdir "$scratch/project"
        git archive "$revision" | tar -x -C "$scratch/project"
        (
            cd "$scratch/project" && cargo fetch --quiet --locked
            printf '%s, cargo %s: ' "$revision" "$command"
            # shellcheck disable=SC2086
            time CARGO_TARGET_DIR=target cargo $command --quiet --locked
        )
    done
done
