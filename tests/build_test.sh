#!/usr/bin/env bash
# usage: build_test.sh BUILD_DIR SOURCE_DIR NVCC CASE. Checks the build's own tools.
set -euo pipefail
build=$1 source=$2 nvcc=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# fails TEXT COMMAND...
fails() {
  if "${@:2}" >output 2>&1 || ! grep -qF -- "$1" output; then
    echo "${*:2}: expected a failure with '$1', but got:"
    cat output
    exit 1
  fi
}

# hash_of ROOT FILE: of the layer's kernel in that file.
hash_of() {
  mkdir -p layer/sort_90a
  "$nvcc" -std=c++17 -O3 -arch=sm_90a -cubin -I "$1" -I "$1/include" "$1/$2" -o layer/sort_90a/sort.cubin
  cmake -DFOLDERS="$PWD/layer/sort_90a" -DOUTPUT=hash.inc -P "$source/cmake/KernelHash.cmake"
  grep MachineCode hash.inc
}

code_hash() {
  local first moved edited
  first=$(hash_of "$source/src/kernels" device/layer/sort_routes.cu)
  if grep -q '"layer", 90' "$build/src/kernels/machine_code.inc"; then
    grep -qF "$first" "$build/src/kernels/machine_code.inc"
  fi
  cp -r "$source/src/kernels" elsewhere
  mv elsewhere/device/layer/sort_routes.cu elsewhere/renamed.cu
  sed -i '1i // A new comment.' elsewhere/renamed.cu
  moved=$(hash_of elsewhere renamed.cu)
  [[ $moved == "$first" ]]
  sed -i '0,/__syncthreads();/s//__syncthreads(); __threadfence();/' elsewhere/renamed.cu
  edited=$(hash_of elsewhere renamed.cu)
  [[ $edited != "$first" ]]
}

circles() {
  cp -r "$source/src/kernels" .
  "$source/scripts/circles" kernels kernels/device "$source/src/tuner"
  echo '#include "device/gemm/kernel.cuh"' >>kernels/device/math/fragments.cuh
  fails "math/fragments.cuh includes device/gemm/kernel.cuh" "$source/scripts/circles" kernels/device
  echo '#include "api/structs.hpp"' >>kernels/launch/device.hpp
  fails "launch/device.hpp includes api/structs.hpp" "$source/scripts/circles" kernels
}

# archs_for GPUS CHORD_ARCHS: what a machine builds whose nvidia-smi prints GPUS.
archs_for() {
  printf '#!/bin/sh\nprintf "%s"\n' "$1" >nvidia-smi
  chmod +x nvidia-smi
  printf 'cmake_policy(VERSION 3.25)\ninclude(%s)\n' "$source/cmake/Architectures.cmake" >choose.cmake
  PATH=$PWD:$PATH CHORD_ARCHS=$2 cmake -DCMAKE_CUDA_COMPILER="$nvcc" -Dchord_archs="90;100;103" -P choose.cmake
}

architectures() {
  [[ $(archs_for '9.0\n9.0\n' '') == *" 90" ]]
  [[ $(archs_for '10.0\n8.0\n9.0\n' '') == *" 90;100" ]]
  [[ $(archs_for '' '') == *" 90;100;103" ]]
  [[ $(archs_for '8.0\n' '') == *" 90;100;103" ]]
  [[ $(archs_for '9.0\n' all) == *" 90;100;103" ]]
  [[ $(archs_for '9.0\n' 103,100) == *" 100;103" ]]
  fails "CHORD_ARCHS has '80'" archs_for '9.0\n' '90;80'
}

required_gpu() {
  local gtest=("$build/tests/chord_gpu_tests" --gtest_filter='RowMaps.*') status=0
  local program=("$source/tests/needs_gpu.sh" sh -c "exit 77")
  export CUDA_VISIBLE_DEVICES='' CHORD_REQUIRE_GPU=0
  "${gtest[@]}" >output
  grep -q SKIPPED output
  "${program[@]}" || status=$?
  ((status == 77))
  export CHORD_REQUIRE_GPU=1
  fails "CHORD_REQUIRE_GPU is set" "${gtest[@]}"
  fails "CHORD_REQUIRE_GPU is set" "${program[@]}"
}

"$4"
