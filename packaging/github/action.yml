name: distproof gate
description: Runs a command, and fails unless all that it mapped is signed by an approved publisher or excused.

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
    - name: Install distproof unless it is there
      shell: bash
      run: command -v distproof || cargo install --locked --path "$GITHUB_ACTION_PATH/../.."

    - name: Run the command under distproof
      id: gate
      shell: bash
      env:
        RUN: ${{ inputs.run }}
        POLICY: ${{ inputs.policy }}
        CAPTURE: ${{ inputs.capture }}
        FOLDER: ${{ inputs.folder }}
      run: |
        mkdir -p "$FOLDER"
        rm -f "$FOLDER"/{run.tar,verdict.json,report.html,report.sarif,summary.md}
        status=0
        distproof check --policy "$POLICY" --capture "$CAPTURE" --brief -o "$FOLDER/run.tar" \
          --label "run=${GITHUB_RUN_ID:-}" --label "commit=${GITHUB_SHA:-}" \
          --report "json=$FOLDER/verdict.json" --report "html=$FOLDER/report.html" \
          --report "sarif=$FOLDER/report.sarif" --report "markdown=$FOLDER/summary.md" \
          -- bash -eo pipefail -c "$RUN" || status=$?
        if [[ -f $FOLDER/summary.md ]]; then
          # GitHub drops a summary over 1 MiB. The other reports are whole.
          head -c 1000000 "$FOLDER/summary.md" >>"$GITHUB_STEP_SUMMARY"
          echo "observation-digest=$(sed -n 's/^- observation: //p' "$FOLDER/summary.md")" >>"$GITHUB_OUTPUT"
        fi
        exit $status
