"""Checks every manifest of this repository against `pipe schema`: schema.py PIPE"""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft202012Validator

schema = json.loads(subprocess.check_output([sys.argv[1], "schema"]))
Draft202012Validator.check_schema(schema)
validator = Draft202012Validator(schema)

root = Path(__file__).parent.parent
folders = ["pipelines", "manifests", "examples", "tests/fixtures"]
paths = [path for folder in folders for path in (root / folder).rglob("*.toml") if path.name != "pyproject.toml"]
assert len(paths) > 10
for path in paths:
    for error in validator.iter_errors(tomllib.loads(path.read_text())):
        sys.exit(f"{path}: {error.json_path}: {error.message}")

for wrong in ["stages.s = {}", "stage.s.file = []", "stage.s = { uses = 'fuse.fit', with.prior = 'high' }"]:
    assert not validator.is_valid(tomllib.loads(wrong)), wrong

# Each version of a built-in has its own parameters, and a name with no `@` means the newest.
newer = "stage.s = {{ uses = '{}', with = {{ format = 'tum', split_sequences = true }} }}"
assert validator.is_valid(tomllib.loads(newer.format("scene.import")))
assert not validator.is_valid(tomllib.loads(newer.format("scene.import@1")))
