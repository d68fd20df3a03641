# shellcheck shell=bash
# Shared by the other scripts, which run from the project's root.

require_cuda() {
  PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
  command -v nvcc >/dev/null && return
  echo "chord needs the CUDA Toolkit, 12.9 or newer, but nvcc was not found." >&2
  echo "Get it from https://developer.nvidia.com/cuda-downloads, then put its bin folder on PATH." >&2
  exit 2
}

# On Debian and Ubuntu. Where that fails, and elsewhere, CMake fetches the libraries that it lacks.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local package missing=() sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == "install ok installed" ]] ||
      command -v "${package%-build}" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -qq || true
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >&2 ||
    echo "Could not install ${missing[*]}; going on without." >&2
}

# configure_and_build FOLDER [CMake arguments]
configure_and_build() {
  local folder=$1
  shift
  if command -v ninja >/dev/null; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
  cmake -S . -B "$folder" "$@"
  cmake --build "$folder" --parallel "$(nproc)"
}

# Makes .venv, with what the Python tests and linters need.
prepare_python() {
  install_packages python3 python3-dev python3-venv
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  .venv/bin/pip install --quiet -r tests/python/requirements.txt
  .venv/bin/pip install --quiet --no-deps -r tests/python/hosts.txt
}

# Debian and Ubuntu do not package it, so it comes from conda-forge.
prepare_actionlint() {
  PATH=$PATH:$PWD/build-actionlint/bin
  command -v actionlint >/dev/null && return
  if ! command -v micromamba >/dev/null; then
    echo "The workflow's check needs actionlint, or micromamba to install it, on PATH." >&2
    exit 2
  fi
  micromamba create --quiet --yes --prefix "$PWD/build-actionlint" -c conda-forge actionlint=1.7.12
}

# The whole engines, for a GPU. SGLang pins another PyTorch, so it gets a folder of its own. Arguments go to pip.
prepare_engines() {
  .venv/bin/pip install --quiet "$(grep ^vllm tests/python/hosts.txt)"
  [[ -x build-sglang/bin/pip ]] || python3 -m venv build-sglang
  build-sglang/bin/pip install --quiet "$(grep ^sglang tests/python/hosts.txt)"
  .venv/bin/pip wheel --quiet --no-build-isolation --no-deps --wheel-dir build-sglang "$@" .
  build-sglang/bin/pip install --quiet --no-deps --force-reinstall build-sglang/chord_kernels-*.whl
  export CHORD_TEST_SGLANG=$PWD/build-sglang/bin/python
}

# On a machine with a GPU, a test that cannot use it must fail, not skip. CHORD_REQUIRE_GPU=0 overrides this.
require_gpu_if_present() {
  if nvidia-smi -L 2>/dev/null | grep -q '^GPU '; then export CHORD_REQUIRE_GPU=${CHORD_REQUIRE_GPU:-1}; fi
}
