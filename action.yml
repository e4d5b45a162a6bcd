name: comfy-test
description: Test a ComfyUI node pack on a clean ComfyUI, with a job summary, annotations and a report.
branding: {icon: check-circle, color: green}

inputs:
  pack:
    description: The pack's folder, an owner/repo or a git URL.
    default: .
  lane:
    description: The lanes to run, with commas. By default, the CPU lane of the runner's system.
    default: ""
  native:
    description: Run on the runner itself, with no container. With auto, on Windows and macOS.
    default: auto
  levels:
    description: Levels, with commas, or all. By default, the config's.
    default: ""
  config:
    description: A config file other than the pack's comfy-test.toml.
    default: ""
  branch:
    description: The branch that results are filed under; for a remote pack, also the one to clone.
    default: ""
  args:
    description: Further flags of `comfy-test docker run`, or of `comfy-test run`.
    default: ""
  cache:
    description: Keep the images that seldom change in the repository's Actions cache.
    default: "true"
  artifact:
    description: Upload the results as results-<lane id>.
    default: "true"
  publish:
    description: Publish the results to this repository's gh-pages, except for a pull request.
    default: "false"
  token:
    description: For cloning from GitHub and for publishing. The pack is not given it, though on a native lane it could find it.
    default: ${{ github.token }}

outputs:
  verdict:
    description: passed, failed or broken. Empty if the usage or the config was wrong.
    value: ${{ steps.run.outputs.verdict }}
  results:
    description: The run's folder, which holds <branch>/<lane id>/.
    value: ${{ steps.run.outputs.results }}

runs:
  using: composite
  steps:
    - name: Install comfy-test
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/scripts/install"'

    # ComfyUI and its requirements change almost daily, so their images are cached only if its version is pinned.
    - name: Work out the images' tags
      id: images
      if: inputs.cache == 'true' && inputs.native != 'true' && runner.os == 'Linux'
      shell: bash
      env:
        INPUT_PACK: ${{ inputs.pack }}
        INPUT_LANE: ${{ inputs.lane }}
        INPUT_LEVELS: ${{ inputs.levels }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_BRANCH: ${{ inputs.branch }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_NATIVE: "false"
        GH_TOKEN: ${{ inputs.token }}
      run: |
        # What stops this will stop the run too, and the run reports it properly.
        tags=$("$GITHUB_ACTION_PATH/.github/scripts/run" --print-stable-images) || exit 0
        key() { echo "comfy-test-$(cut -d: -f2 <<<"$tags" | sed -n "1,$1p" | paste -sd-)"; }
        {
          echo "tags=$(paste -sd' ' <<<"$tags")"
          echo "key=$(key '$')"
          echo "same-requirements=$(key 3)"
          echo "same-torch=$(key 2)"
        } >>"$GITHUB_OUTPUT"

    # When only a pinned ComfyUI has changed, an older entry still brings torch and the requirements.
    - name: Restore the images
      id: restore
      if: steps.images.outputs.key
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/comfy-test/images.tar
        key: ${{ steps.images.outputs.key }}
        restore-keys: |
          ${{ steps.images.outputs.same-requirements }}
          ${{ steps.images.outputs.same-torch }}

    - name: Load the images
      if: steps.restore.outputs.cache-matched-key
      shell: bash
      run: |
        docker load --quiet --input "$RUNNER_TEMP/comfy-test/images.tar" || echo "They will be built instead."
        rm -f "$RUNNER_TEMP/comfy-test/images.tar"

    - name: Test the pack
      id: run
      shell: bash
      env:
        INPUT_PACK: ${{ inputs.pack }}
        INPUT_LANE: ${{ inputs.lane }}
        INPUT_LEVELS: ${{ inputs.levels }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_BRANCH: ${{ inputs.branch }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_NATIVE: ${{ inputs.native == 'true' || (inputs.native == 'auto' && runner.os != 'Linux') }}
        GH_TOKEN: ${{ inputs.token }}
        COMFY_TEST_RUN_URL: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
      run: |
        logs=$(mktemp -d "$RUNNER_TEMP/comfy-test-logs.XXXXXX")
        code=0
        "$GITHUB_ACTION_PATH/.github/scripts/run" --logs "$logs" || code=$?
        lanes=$(find "$logs" -mindepth 4 -maxdepth 4 -name results.json | awk -F/ '{print $(NF-1)}' | sort | paste -sd_ -)
        if [[ -n $lanes ]]; then
          verdicts=([0]=passed [1]=failed [3]=broken)
          {
            echo "verdict=${verdicts[code]:-}"
            echo "results=$(find "$logs" -mindepth 1 -maxdepth 1 -type d)"
            echo "lanes=$lanes"
          } >>"$GITHUB_OUTPUT"
        fi
        exit "$code"

    - name: Upload the results
      if: ${{ !cancelled() && inputs.artifact == 'true' && steps.run.outputs.results }}
      uses: actions/upload-artifact@v7
      with:
        name: results-${{ steps.run.outputs.lanes }}
        path: ${{ steps.run.outputs.results }}
        overwrite: true

    - name: Publish the results
      if: >-
        ${{ !cancelled() && inputs.publish == 'true' && steps.run.outputs.results
        && !startsWith(github.event_name, 'pull_request') }}
      shell: bash
      env:
        RESULTS: ${{ steps.run.outputs.results }}
        GH_TOKEN: ${{ inputs.token }}
      run: '"$GITHUB_ACTION_PATH/.github/scripts/publish" "$GITHUB_REPOSITORY" publish "$RESULTS"'

    # The images hold nothing of the pack, so those of a failed run are as good as any.
    - name: Export the images
      id: export
      if: ${{ !cancelled() && steps.images.outputs.key && steps.restore.outputs.cache-hit != 'true' }}
      shell: bash
      env:
        TAGS: ${{ steps.images.outputs.tags }}
      run: |
        read -ra images <<<"$TAGS"
        if docker save --output "$RUNNER_TEMP/comfy-test/images.tar" "${images[@]}"; then
          echo "done=true" >>"$GITHUB_OUTPUT"
        else
          echo "The images are not cached this time."
        fi

    - name: Save the images
      if: ${{ !cancelled() && steps.export.outputs.done }}
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/comfy-test/images.tar
        key: ${{ steps.images.outputs.key }}
