#!/usr/bin/env bash
# usage: cli_test.sh CHORD RELEASE_DIR CASE. Uses today's program as a release's users did, with no GPU.
set -euo pipefail
chord=$1 release=$2
export CUDA_VISIBLE_DEVICES=
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$release"/stored/* .

fail() {
  echo "$1"
  cat output
  exit 1
}

# Each line of options.txt is a subcommand and its options.
options() {
  while read -ra words; do
    "$chord" "${words[0]}" --help >output
    for option in "${words[@]:1}"; do grep -qE -- "^ +(-.,)?$option( |$)" output || fail "$option is gone"; done
  done <"$release/options.txt"
}

# Each line of commands.txt is an exit status and the arguments that gave it.
commands() {
  while read -ra words; do
    local status=0
    "$chord" "${words[@]:1}" >output 2>&1 </dev/null || status=$?
    [[ $status == "${words[0]}" ]] || fail "${words[*]}: the status is now $status"
  done <"$release/commands.txt"
}

variables() {
  local explain=("$chord" explain --profile h200_ep8 --layout indexed --tokens 8)
  CHORD_TABLES=tables "${explain[@]}" >output
  grep -q "in tables/sm90.json" output || fail "CHORD_TABLES is ignored"
  CHORD_W4A16_BM=40 CHORD_W4A16_BN=128 CHORD_W4A16_STAGES=2 CHORD_W4A16_CTAS=2 "${explain[@]}" >output
  grep -q "m40-n128-s2-c2" output || fail "a pin is ignored"
  CHORD_PYTHON=/nowhere/python "$chord" bench --profile h200_ep8 --compare humming >output 2>&1 || true
  grep -q /nowhere/python output || fail "CHORD_PYTHON is ignored"
}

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

stored() {
  "$chord" verify --tables-only
  "$chord" merge --tables from_shards shards/*.json
  "$chord" merge --tables from_measurements tables/measurements/*/*.json
  "$chord" tune --replay
  "$chord" tune --profile b200_ep8 --layout indexed --estimate
  holds tables/sm100.json "$release/stored/tables/sm100.json"
  for folder in tables from_shards from_measurements; do
    for file in sm90.json $(cd tables && echo measurements/*/*.json); do
      holds "$folder/$file" "$release/stored/tables/$file"
    done
  done
  "$chord" tune --profile profile.yaml --dry-run >output
  grep -q "layer down: 16 experts of 512 x 256" output || fail "the profile is misread"
}

"$3"
