# Runs one lane on any pack, listed or not, and publishes to that pack's repository. See docs/ci.md.
name: dispatch-test

on:
  workflow_dispatch:
    inputs:
      node_repo:
        description: The pack's owner/repo.
        type: string
        required: true
      lane:
        description: The lane to run. This or `platform` is required.
        type: string
        default: ""
      platform:
        description: The old name of `lane`.
        type: string
        default: ""
      branch:
        description: The pack's branch.
        type: string
        default: dev
  workflow_call:
    inputs:
      node_repo:
        description: The pack's owner/repo.
        type: string
        required: true
      lane:
        description: The lane to run. This or `platform` is required.
        type: string
        default: ""
      platform:
        description: The old name of `lane`.
        type: string
        default: ""
      branch:
        description: The pack's branch.
        type: string
        default: dev
    secrets:
      NODE_PAT:
        description: A token for other or private repositories.
        required: false

# These jobs don't call test-matrix.yml: from another repository, a nested call by path is reported to fail at some refs.
jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      runner: ${{ steps.plan.outputs.runner }}
    steps:
      - name: Require a lane
        if: ${{ !inputs.lane && !inputs.platform }}
        run: |
          echo "::error title=comfy-test::Name the lane to run in 'lane', such as linux-cpu."
          exit 2
      - name: Check out comfy-test, at the ref that this workflow was called with
        uses: actions/checkout@v6
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          persist-credentials: false
      - run: .github/scripts/install
      - name: Choose the runner
        id: plan
        env:
          LANE: ${{ inputs.lane || inputs.platform }}
        run: |
          # The matrix's warning of a lane that it would leave out is not for this workflow.
          lanes=$(GITHUB_ACTIONS=false comfy-test lanes --json --lane "$LANE")
          echo "runner=$(jq --compact-output 'first(.runners[])' <<<"$lanes")" >>"$GITHUB_OUTPUT"

  test:
    name: ${{ inputs.lane || inputs.platform }}
    needs: plan
    runs-on: ${{ fromJSON(needs.plan.outputs.runner) }}
    permissions:
      contents: read
    outputs:
      verdict: ${{ steps.test.outputs.verdict }}
    steps:
      - name: Check out comfy-test, at the ref that this workflow was called with
        uses: actions/checkout@v6
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          persist-credentials: false
      - id: test
        uses: ./
        with:
          pack: https://github.com/${{ inputs.node_repo }}.git
          branch: ${{ inputs.branch }}
          lane: ${{ inputs.lane || inputs.platform }}
          cache: ${{ runner.environment == 'github-hosted' }}
          token: ${{ secrets.NODE_PAT || github.token }}

  # It names no permissions and so has the caller's: asking for more than those would stop the whole workflow.
  publish:
    needs: test
    if: ${{ !cancelled() && needs.test.outputs.verdict }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      REPO: ${{ inputs.node_repo }}
    steps:
      - name: Check out comfy-test, at the ref that this workflow was called with
        uses: actions/checkout@v6
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          persist-credentials: false
      - run: .github/scripts/install
      - uses: actions/download-artifact@v8
        with:
          pattern: results-*
          merge-multiple: true
          path: results
      - name: Publish the results
        env:
          GH_TOKEN: ${{ secrets.NODE_PAT || github.token }}
        run: .github/scripts/publish "$REPO" publish results
