# An example for .github/workflows. Replace OWNER and COMMIT with the copy of distproof that you reviewed.
# On Ubuntu's runners, gate.toml needs include = ["ubuntu"].
name: test
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - id: gate
        uses: OWNER/distproof/packaging/github@COMMIT
        with:
          policy: gate.toml
          flags: --archive ubuntu
          run: make test
      - if: always()
        env:
          DIGEST: ${{ steps.gate.outputs.observation-digest }}
        run: echo "The observation is $DIGEST"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: distproof
          path: distproof
