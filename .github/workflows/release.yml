# Builds the manylinux wheel, for every architecture and format. A tag such as v0.2.0 also publishes it as a release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    # The wheel's tag follows this system's C library: manylinux_2_28.
    container: nvidia/cuda:13.0.1-devel-rockylinux8
    timeout-minutes: 90
    steps:
      - name: Install the compiler and Python
        run: dnf install -y git gcc-toolset-13-gcc-c++ python3.12-devel python3.12-pip
      - uses: actions/checkout@v4
      - name: Build the wheel
        shell: bash
        env:
          PYTHON: python3.12
        run: |
          # shellcheck disable=SC1091
          source /opt/rh/gcc-toolset-13/enable
          scripts/wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheel
      - name: Publish the wheel of the tag's version
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md." chord_kernels-"${GITHUB_REF_NAME#v}"-*.whl
