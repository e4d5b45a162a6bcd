# Builds every lane on ComfyUI's latest commit, and pushes those and the command to this repository's packages.
# See docs/images.md.
name: images

on:
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:

concurrency: images

permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      lanes: ${{ steps.plan.outputs.lanes }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/scripts/install
      - id: plan
        run: |
          lanes=$(comfy-test lanes --json)
          echo "lanes=$(jq --compact-output '[.lanes[] | select(.runnable) | .id]' <<<"$lanes")" >>"$GITHUB_OUTPUT"

  push:
    name: ${{ matrix.lane }}
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    strategy:
      fail-fast: false
      # Lanes share images. One at a time, the later ones pull those, and no tag is pushed twice with two contents.
      max-parallel: 1
      matrix:
        lane: ${{ fromJSON(needs.plan.outputs.lanes) }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/scripts/install
      - name: Make room for a CUDA image
        run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android /opt/ghc
      - name: Build and push
        env:
          LANE: ${{ matrix.lane }}
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          digests=$(comfy-test docker push --lane "$LANE" --registry "ghcr.io/${GITHUB_REPOSITORY,,}")
          printf '<pre>\n%s\n</pre>\n' "$digests" >>"$GITHUB_STEP_SUMMARY"

  host:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/scripts/install
      - name: Build and push the image of the command
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          comfy-test docker push --host --registry "ghcr.io/${GITHUB_REPOSITORY,,}"
