#!/usr/bin/env bash
# usage: stored_test.sh CHORD RELEASE_DIR. Opens the files that a release stored, with no GPU.
set -euo pipefail
chord=$1 release=$2
export CUDA_VISIBLE_DEVICES=
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$release"/* .

# holds NEW OLD: each value of the old JSON file is in the new one.
holds() {
  python3 - "$@" <<'PYTHON'
import json, pathlib, sys

def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], old[key]) for key in old if key != "format")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old

new, old = (json.loads(pathlib.Path(name).read_text()) for name in sys.argv[1:])
sys.exit(None if holds(new, old) else f"{sys.argv[1]} lost something of {sys.argv[2]}")
PYTHON
}

# same_files FOLDER FILE...
same_files() {
  for file in "${@:2}"; do holds "$1/$file" "$release/tables/$file"; done
}

mapfile -t files < <(cd tables && printf '%s\n' sm*.json measurements/*/*.json)
"$chord" verify --tables-only
"$chord" tune --replay
same_files tables "${files[@]}"
"$chord" merge --tables from_measurements tables/measurements/*/*.json
"$chord" merge --tables from_shards shards/*.json
for folder in from_measurements from_shards; do
  mapfile -t files < <(cd "$folder" && printf '%s\n' measurements/*/*.json)
  same_files "$folder" "${files[@]}"
done
same_files from_measurements sm90.json
"$chord" tune --profile profile.yaml --dry-run >output
grep -q "layer down: 16 experts of 512 x 256" output
