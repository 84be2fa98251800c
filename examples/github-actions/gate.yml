# Copy this file to .github/workflows/. It passes a pull request only if the committed thin bundle (decision.tar) holds
# a signed, passing seal of the pipeline as it is in that pull request. It needs no data and no GPU.
#
# Whoever changes the pipeline runs it, signs the seal, and commits the new bundle:
#
#   pipe run pipeline.toml && pipe sign --key ~/.ssh/id_ed25519
#   rm -f decision.tar && pipe export --thin -o decision.tar
#
# Set three repository variables: PIPE_URL and PIPE_SHA256 to a release tarball of pipe and its hash, and
# ALLOWED_SIGNERS to the keys that may sign, in OpenSSH's allowed_signers format. GitHub may not pass variables to a
# pull request from a fork, and the job then fails. None is secret, so you can write them under `env` instead.
#
# Keep `--seal`. With it, `pipe check` starts no program. Without it, `pipe check` runs the manifest's probes, which
# are commands that the author of the pull request can choose.
#
# A pull request runs its own copy of this file, so it could change the signers or remove the check. Require a
# review of changes to .github/. "Gating CI" in docs/seals.md has more.
name: gate
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      PIPE_URL: ${{ vars.PIPE_URL }}
      PIPE_SHA256: ${{ vars.PIPE_SHA256 }}
      ALLOWED_SIGNERS: ${{ vars.ALLOWED_SIGNERS }}
    steps:
      - uses: actions/checkout@v4
      - name: Install pipe
        working-directory: ${{ runner.temp }}
        run: |
          curl -fsSL "$PIPE_URL" -o pipe.tar.gz
          echo "$PIPE_SHA256  pipe.tar.gz" | sha256sum --check
          tar -xzf pipe.tar.gz --strip-components=1
          echo "$PWD" >> "$GITHUB_PATH"
          echo "$ALLOWED_SIGNERS" > allowed_signers
      - name: Check the decision
        run: >
          pipe check pipeline.toml --seal decision.tar --signers "$RUNNER_TEMP/allowed_signers"
          --junit gates.xml --markdown "$GITHUB_STEP_SUMMARY"
