#!/bin/bash
# The kinds of step that the Dockerfiles share.
#   step.sh apt-install PACKAGE...
#   step.sh as-user CHAPTER COMMAND...   Runs as the lane's user, and keeps the output for each run's install log.
#   step.sh compile                      Compiles the pack's environment.
set -euo pipefail
kind=$1
shift
case $kind in
apt-install)
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -o APT::Update::Error-Mode=any
    apt-get install -y --no-install-recommends "$@"
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
    ;;
as-user)
    chapter=$1
    shift
    {
        echo "## $chapter"
        echo "\$ $*"
        cd /home/comfy
        HOME=/home/comfy VIRTUAL_ENV=/home/comfy/venv PATH="/home/comfy/venv/bin:$PATH:/opt/comfy-test/venv/bin" \
            UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never UV_HTTP_TIMEOUT=300 \
            setpriv --reuid=comfy --regid=comfy --init-groups "$@" 2>&1
    } | tee -a /opt/comfy-test/record/build.log
    ;;
compile)
    # A third of the source is test suites, and the hundreds of models in transformers, of which a pack imports one or two.
    # Some packages ship files that don't compile, and never import them.
    setpriv --reuid=comfy --regid=comfy --init-groups /home/comfy/venv/bin/python -m compileall -qq -j0 \
        -x '/tests/|/torch/testing/_internal/|/transformers/models/(?!auto/)' /home/comfy/venv/lib || true
    ;;
esac
