# Lets a pull request from dev through only if its head passed, and after the merge shows those results as main's.
# See docs/ci.md. The jobs name no permissions, and so have the caller's.
name: pr-gate

on:
  workflow_call:
    inputs:
      test-workflow-name:
        description: The name of the caller's workflow that tests and publishes dev.
        type: string
        default: Workflow Tests
    secrets:
      NODE_PAT:
        description: A token to use for gh-pages in place of the job's own.
        required: false

jobs:
  gate:
    if: startsWith(github.event_name, 'pull_request')
    runs-on: ubuntu-latest
    timeout-minutes: 360
    env:
      COMMIT: ${{ github.event.pull_request.head.sha }}
    steps:
      - name: Check out comfy-test, at the ref that this workflow was called with
        uses: actions/checkout@v6
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          persist-credentials: false
      - run: .github/scripts/install
      - name: Wait for the tests of the head commit
        env:
          WORKFLOW: ${{ inputs.test-workflow-name }}
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: |
          while true; do
            runs=$(gh run list --workflow "$WORKFLOW" --commit "$COMMIT" --json event,status,conclusion,url)
            # The runs of a pull request publish nothing.
            run=$(jq 'map(select(.event | startswith("pull_request") | not))[0] // empty' <<<"$runs")
            if [[ -z $run ]]; then
              echo "::error title=comfy-test::'$WORKFLOW' has not run on $COMMIT. Push that commit to dev."
              exit 1
            fi
            [[ $(jq --raw-output .status <<<"$run") != completed ]] || break
            sleep 30
          done
          if [[ $(jq --raw-output .conclusion <<<"$run") != success ]]; then
            echo "::error title=comfy-test::'$WORKFLOW' did not pass: $(jq --raw-output .url <<<"$run")"
            exit 1
          fi
      - name: Check the published results
        env:
          GH_TOKEN: ${{ secrets.NODE_PAT || github.token }}
        run: comfy-test gate dev "$COMMIT" --repo "$GITHUB_REPOSITORY"

  promote:
    if: github.event_name == 'push' && github.ref_name == 'main'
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
      - name: Copy the results of dev to main
        env:
          GH_TOKEN: ${{ secrets.NODE_PAT || github.token }}
        run: .github/scripts/publish "$GITHUB_REPOSITORY" promote dev main --preview-with google-chrome
