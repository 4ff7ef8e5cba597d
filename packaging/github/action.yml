name: distproof gate
description: Runs a command, and fails unless all that it mapped is signed by an approved publisher or excused.

# What a hosted runner cannot prove:
# - The job has sudo without a password, so a hostile one could replace distproof or its report. Every report says so.
# - The image's older packages have left the mirror. Pass "--archive ubuntu" in flags, or upgrade them first.
# - Its tool cache (Node, Python, Go, Java) is no package. It needs an [[archive]] or a lock in the policy.
# - Other steps, service containers and all that the Docker daemon starts are not observed.

inputs:
  run:
    description: The command, for bash.
    required: true
  policy:
    description: The policy file.
    required: true
  capture:
    description: trace, notify or snapshot.
    default: trace
  flags:
    description: Any further flags for `distproof check`, quoted as in a shell, such as --lock uv.lock.
    default: ""
  folder:
    description: Where to write run.tar, verdict.json, report.html and report.sarif.
    default: distproof

outputs:
  observation-digest:
    description: Keep it apart from the bundle. The job summary has it too.
    value: ${{ steps.gate.outputs.observation-digest }}

runs:
  using: composite
  steps:
    - name: Name the caches
      id: names
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH/../.."
        sources=$(find Cargo.toml Cargo.lock build.rs keyrings policy src -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
        system=${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH
        {
          command -v distproof >/dev/null || echo "program=distproof-program-$system-${sources:0:32}"
          echo "store=distproof-store-$system-"
          echo "home=${DISTPROOF_HOME:-$RUNNER_TEMP/distproof-home}"
        } >>"$GITHUB_OUTPUT"

    - name: Restore distproof
      id: program
      if: steps.names.outputs.program
      uses: actions/cache/restore@v4
      with:
        key: ${{ steps.names.outputs.program }}
        path: ${{ runner.temp }}/distproof/bin

    # The project's own toolchain, settings and caches are neither used nor changed.
    - name: Build distproof
      if: steps.names.outputs.program && steps.program.outputs.cache-hit != 'true'
      shell: bash
      run: |
        source=$(realpath "$GITHUB_ACTION_PATH/../..")
        version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' "$source/Cargo.toml")
        mkdir -p "$RUNNER_TEMP/distproof" && cd "$RUNNER_TEMP/distproof"
        unset "${!CARGO_@}" "${!RUSTC@}" RUSTFLAGS RUSTUP_TOOLCHAIN
        export RUSTUP_HOME=$PWD/rustup
        rustup toolchain install "$version" --profile minimal --no-self-update
        rustup run "$version" env CARGO_HOME="$PWD/cargo" cargo install --locked --path "$source" --root . --target-dir target

    # It is saved before the command runs, since that could change it.
    - name: Save distproof
      if: steps.names.outputs.program && steps.program.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        key: ${{ steps.names.outputs.program }}
        path: ${{ runner.temp }}/distproof/bin

    # Nothing in a store is believed without its signature, so it may come from any earlier job.
    - name: Restore the store
      id: store
      uses: actions/cache/restore@v4
      with:
        key: ${{ steps.names.outputs.store }}
        restore-keys: ${{ steps.names.outputs.store }}
        path: ${{ steps.names.outputs.home }}/store

    - name: Run the command under distproof
      id: gate
      shell: bash
      env:
        RUN: ${{ inputs.run }}
        POLICY: ${{ inputs.policy }}
        CAPTURE: ${{ inputs.capture }}
        FLAGS: ${{ inputs.flags }}
        FOLDER: ${{ inputs.folder }}
        DISTPROOF_HOME: ${{ steps.names.outputs.home }}
      run: |
        distproof=$(command -v distproof || echo "$RUNNER_TEMP/distproof/bin/distproof")
        # xargs splits at spaces and honours quotes, and runs nothing that the text names.
        words=$(xargs -r printf '%s\n' <<<"${FLAGS:-}")
        flags=()
        [[ -z $words ]] || mapfile -t flags <<<"$words"
        [[ " ${flags[*]}" == *" --capture"* ]] || flags+=(--capture "$CAPTURE")
        [[ " ${flags[*]} " =~ \ --(brief|verbose)\  ]] || flags+=(--brief)
        mkdir -p "$FOLDER"
        rm -f "$FOLDER"/{run.tar,verdict.json,report.html,report.sarif,summary.md}
        status=0
        "$distproof" check --policy "$POLICY" -o "$FOLDER/run.tar" \
          --label "run=${GITHUB_RUN_ID:-}" --label "commit=${GITHUB_SHA:-}" \
          --report "json=$FOLDER/verdict.json" --report "html=$FOLDER/report.html" \
          --report "sarif=$FOLDER/report.sarif" --report "markdown=$FOLDER/summary.md" \
          "${flags[@]}" -- bash -eo pipefail -c "$RUN" || status=$?
        if [[ -f $FOLDER/summary.md ]]; then
          # GitHub drops a summary over 1 MiB, which only --verbose can make.
          head -c 1040000 "$FOLDER/summary.md" >>"$GITHUB_STEP_SUMMARY"
          if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted ]]; then
            printf '\n%s\n' "This is a hosted runner. Its job has sudo, so this report holds against mistakes and not against a hostile job. Other steps and containers were not observed." >>"$GITHUB_STEP_SUMMARY"
          fi
          echo "observation-digest=$(sed -n 's/^- observation: //p' "$FOLDER/summary.md" | head -n 1)" >>"$GITHUB_OUTPUT"
        fi
        if [[ -d $DISTPROOF_HOME/store/blobs ]]; then
          echo "store=$(find "$DISTPROOF_HOME/store/blobs" -type f -printf '%f\n' | LC_ALL=C sort | sha256sum | cut -c-32)" >>"$GITHUB_OUTPUT"
        fi
        exit $status

    - name: Save the store if it has grown
      if: always() && steps.gate.outputs.store && !endsWith(steps.store.outputs.cache-matched-key, steps.gate.outputs.store)
      uses: actions/cache/save@v4
      with:
        key: ${{ steps.names.outputs.store }}${{ steps.gate.outputs.store }}
        path: ${{ steps.names.outputs.home }}/store
