# This project's own checks on the systems that .ci/run does not cover. See docs/lanes.md.
name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  unit:
    name: unit tests on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, windows-latest, macos-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install --quiet --requirement images/uv.txt
      - name: Hold the native executor to its contract
        run: uv run --frozen pytest tests/contract -k native
      - name: Run the unit tests
        if: ${{ !cancelled() }}
        run: uv run --frozen pytest tests/unit
        env:
          # The tests write their packs with Python's default encoding. The native runs below go without this.
          PYTHONUTF8: "1"

  native:
    name: ${{ matrix.lane }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {lane: linux-cpu, runner: ubuntu-latest}
          - {lane: windows-cpu, runner: windows-latest}
          - {lane: windows-portable-cpu, runner: windows-latest}
          - {lane: macos-cpu, runner: macos-latest}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./
        with:
          pack: examples/ComfyUI-Swatches
          lane: ${{ matrix.lane }}
          native: true
