#!/usr/bin/env bash
# usage: install_test.sh BUILD_DIR SOURCE_DIR build|run. Installs chord, and uses it from outside the checkout.
set -euo pipefail
build=$1 source=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

cmake --install "$build" --prefix prefix
cp -r "$source/tests/consumer" .
cmake -S consumer -B consumer/build -DCMAKE_PREFIX_PATH="$scratch/prefix"
cmake --build consumer/build

if [[ $3 == run ]]; then
  consumer/build/consumer
else
  # The installed program reads its own profiles and measurements, and writes only to ./tables.
  prefix/bin/chord tune --profile h200_ep8 --replay
  prefix/bin/chord tune --replay
  diff tables/sm90.json "$source/tables/sm90.json"
  diff -r -x .lock prefix/share/chord/tables "$source/tables"
fi
