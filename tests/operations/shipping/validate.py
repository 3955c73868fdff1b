"""Prints where each TOML file breaks a JSON Schema: validate.py SCHEMA FILE..."""

import json
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft7Validator

schema = json.loads(Path(sys.argv[1]).read_text())
Draft7Validator.check_schema(schema)
for path in map(Path, sys.argv[2:]):
    for error in Draft7Validator(schema).iter_errors(tomllib.loads(path.read_text())):
        print(f"{path.name}: {'.'.join(map(str, error.absolute_path))}: {error.message}")
