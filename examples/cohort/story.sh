#!/usr/bin/env bash
# From a weak plan to a claim that a stranger can check. Run it in a copy of this folder: story.sh SSH_KEY
set -euo pipefail
pipe init --pipelines

# Freeze the first cohort under plan 0.2. The plan passes a decoy, so the seal fails.
weak=$(pipe freeze cohort.toml | cut -d' ' -f2)
pipe run cohort.toml || test $? = 3

# Retract that definition, and calibrate a stronger plan.
pipe retract "$weak" --reason "plan 0.2 passes a decoy"
pipe run calibration.toml

# Freeze a new cohort, which nobody has opened, and only then open it.
strong=(--set plan=0.4 --set candidates=cohort.holdout/second)
pipe freeze cohort.toml "${strong[@]}"
pipe run cohort.toml "${strong[@]}" --open-holdout
pipe check cohort.toml "${strong[@]}" --preregistered

# Sign the seal and send it, with the holdout.
pipe sign --key "$1"
elsewhere=$(mktemp -d)
trap 'rm -r "$elsewhere"' EXIT
pipe export --with-holdout -o "$elsewhere/claim.tar"
echo "author $(cat "$1.pub")" > "$elsewhere/allowed_signers"

# The stranger has only the bundle and the author's public key.
cd "$elsewhere"
pipe verify claim.tar --signers allowed_signers
