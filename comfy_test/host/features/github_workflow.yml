# Tests the pack on each push and pull request, and each week against the head of ComfyUI.
name: comfy-test

on:
  push:
    branches-ignore: [gh-pages]
  pull_request:
  schedule:
    - cron: "$minute 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    # Publishing the dashboard needs these. A pull request is never published.
    permissions:
      contents: write
      pages: write
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0  # The level `upgrade` needs the tags.
          submodules: recursive
          persist-credentials: false
      - uses: $action
        with:
          publish: $${{ github.ref_type == 'branch' }}

  comfyui-head:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: recursive
          persist-credentials: false
      - uses: $action
        with:
          args: --comfyui-version latest --refresh
          cache: false
          artifact: $${{ github.event_name == 'schedule' }}
