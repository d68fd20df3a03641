#!/bin/sh
# Runs nvcc, and fails if ptxas serialised WGMMAs or ignored setmaxnreg, which it reports as mere information.
output=$("$@" 2>&1)
status=$?
[ -z "$output" ] || printf '%s\n' "$output" >&2
case $output in
  *"(C75"* | *"Potential Performance Loss"*)
    echo "error: ptxas gave up an optimisation that the kernel relies on. Build with CUDA 13.0, which chord is tested with" >&2
    exit 1
    ;;
esac
exit $status
