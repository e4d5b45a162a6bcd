# Runs the lanes that a pack's config lists, then publishes their results. See docs/ci.md.
name: test-matrix

on:
  workflow_call:
    inputs:
      config-file:
        description: The config that picks the lanes, from the pack's root.
        type: string
        default: comfy-test.toml
      timeout-minutes:
        description: The limit for each lane's job. GitHub's own runners stop at 360.
        type: number
        default: 1440
      lane:
        description: Run this lane in place of the listed ones.
        type: string
        default: ""
      platform:
        description: The old name of `lane`.
        type: string
        default: ""
      cuda-runner:
        description: The labels of a runner with a GPU, as JSON. With none, CUDA lanes are not run.
        type: string
        default: ""
      registry:
        description: A registry to pull the lanes' images from, so that authors can pull the very same.
        type: string
        default: ""
      registry-user:
        description: The user of the secret REGISTRY_TOKEN. By default, the owner of the caller's repository.
        type: string
        default: ""
      args:
        description: Further flags for each lane's run, such as --download-models.
        type: string
        default: ""
      node_repo:
        description: The pack's owner/repo. By default, the caller's.
        type: string
        default: ""
      node_branch:
        description: The pack's branch. By default, the caller's, or another repository's default branch.
        type: string
        default: ""
    secrets:
      NODE_PAT:
        description: A token for other or private repositories.
        required: false
      REGISTRY_TOKEN:
        description: A password or token that can pull from a private `registry`.
        required: false

env:
  REPO: ${{ inputs.node_repo || github.repository }}

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      lanes: ${{ steps.plan.outputs.lanes }}
      name: ${{ steps.plan.outputs.name }}
      branch: ${{ steps.plan.outputs.branch }}
      commit: ${{ steps.plan.outputs.commit }}
    steps:
      - name: Check out comfy-test, at the ref that this workflow was called with
        uses: actions/checkout@v6
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          persist-credentials: false
      - run: .github/scripts/install
      - name: Check out the pack
        uses: actions/checkout@v6
        with:
          repository: ${{ env.REPO }}
          ref: ${{ inputs.node_branch }}
          token: ${{ secrets.NODE_PAT || github.token }}
          path: pack
          persist-credentials: false
      - name: Choose the lanes
        id: plan
        working-directory: pack
        env:
          CONFIG: ${{ inputs.config-file }}
          LANE: ${{ inputs.lane || inputs.platform }}
          CUDA_RUNNER: ${{ inputs.cuda-runner }}
          BRANCH: ${{ inputs.node_branch || (env.REPO == github.repository && (github.head_ref || github.ref_name)) || '' }}
        run: |
          flags=(--lane "$LANE")
          # A pack needs no config, so the usual one may be absent.
          [[ $CONFIG == comfy-test.toml ]] || flags+=(--config "$CONFIG")
          [[ -z $CUDA_RUNNER ]] || flags+=(--with-cuda)
          lanes=$(comfy-test lanes --json --check "${flags[@]}")
          {
            echo "lanes=$(jq --compact-output . <<<"$lanes")"
            echo "name=${REPO#*/}"
            echo "branch=${BRANCH:-$(git rev-parse --abbrev-ref HEAD)}"
            echo "commit=$(git rev-parse HEAD)"
          } >>"$GITHUB_OUTPUT"

  test:
    name: ${{ matrix.lane }}
    needs: plan
    runs-on: >-
      ${{ contains(fromJSON(needs.plan.outputs.lanes).cuda, matrix.lane) && fromJSON(inputs.cuda-runner)
      || fromJSON(needs.plan.outputs.lanes).runners[matrix.lane] }}
    env:
      COMFY_TEST_REGISTRY: ${{ inputs.registry }}
    timeout-minutes: ${{ inputs.timeout-minutes }}
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.lanes).matrix }}
    steps:
      - name: Check out comfy-test, at the ref that this workflow was called with
        uses: actions/checkout@v6
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          persist-credentials: false
      - name: Check out the pack, in a folder of its own name
        uses: actions/checkout@v6
        with:
          repository: ${{ env.REPO }}
          ref: ${{ needs.plan.outputs.commit }}
          token: ${{ secrets.NODE_PAT || github.token }}
          path: pack/${{ needs.plan.outputs.name }}
          submodules: recursive
          fetch-depth: 0  # The level `upgrade` needs the tags.
          persist-credentials: false
      # The job's own token can't serve: asking for `packages: read` would stop each caller that doesn't grant it.
      - name: Log in to the registry
        id: login
        if: inputs.registry && runner.os == 'Linux'
        env:
          REGISTRY_USER: ${{ inputs.registry-user || github.repository_owner }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          [[ -n $REGISTRY_TOKEN ]] || exit 0
          host=${COMFY_TEST_REGISTRY%%/*}
          [[ $host == *[.:]* || $host == localhost ]] || host=docker.io
          docker login "$host" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          echo "host=$host" >>"$GITHUB_OUTPUT"
      - uses: ./
        with:
          pack: pack/${{ needs.plan.outputs.name }}
          lane: ${{ matrix.lane }}
          # A CUDA image would fill the repository's cache. Images that were pulled are not saved to it.
          cache: ${{ !contains(fromJSON(needs.plan.outputs.lanes).cuda, matrix.lane) }}
          levels: ${{ join(fromJSON(needs.plan.outputs.lanes).levels, ',') }}
          branch: ${{ needs.plan.outputs.branch }}
          args: ${{ inputs.args }}
          token: ${{ secrets.NODE_PAT || github.token }}
      - name: Log out of the registry
        if: always() && steps.login.outputs.host
        env:
          HOST: ${{ steps.login.outputs.host }}
        run: docker logout "$HOST"

  # It names no permissions and so has the caller's: asking for more than those would stop the whole workflow.
  publish:
    needs: [plan, test]
    if: >-
      ${{ !cancelled() && needs.plan.result == 'success' && fromJSON(needs.plan.outputs.lanes).publish
      && !startsWith(github.event_name, 'pull_request') }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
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
