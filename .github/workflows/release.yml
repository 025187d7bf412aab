# Tests and packages on each system. For a tag, it attaches the files to a draft release. It publishes to no registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: ubuntu-24.04
          - runner: macos-15
          # tests/e2e needs Unix. On Windows, the check of the installed packages drives the program.
          - runner: windows-2025
            tests: --lib
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Test
        run: cargo test --locked ${{ matrix.tests }}
      - name: Build the packages
        run: python packaging/build.py
      - name: Install them and run the main job
        run: python packaging/try_installs.py wheel archive
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/packages/
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: systems
      - name: Gather the files under one list of checksums
        run: |
          mkdir release
          cp systems/*/deepthink* release/
          cat systems/*/SHA256SUMS > release/SHA256SUMS
          cd release
          sha256sum --check SHA256SUMS
          # The tag must name the version that was built.
          ls "deepthink-tui-${GITHUB_REF_NAME#v}"-*
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" --notes "" release/*
