#!/usr/bin/env bash
# Runs a command whose status 77 means "no usable GPU". That is a skip, unless CHORD_REQUIRE_GPU is 1.
"$@"
status=$?
if ((status == 77)) && [[ ${CHORD_REQUIRE_GPU:-} == 1 ]]; then
  echo "CHORD_REQUIRE_GPU is set, but no kernel can run here" >&2
  exit 1
fi
exit "$status"
