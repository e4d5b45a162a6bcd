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
    # Much of the source is seldom imported: test suites, torch's compiler, and the hundreds of models, OpenGL
    # extensions and lexers, of which a pack imports one or two.
    seldom='/tests/|/torch/(testing/_internal|_inductor)/|/transformers/models/(?!auto/)|/OpenGL/|/pygments/lexers/'
    # Some packages ship files that don't compile, and never import them.
    # find is ten times as quick as compileall's own walk, which also hands every other file to a worker.
    find /home/comfy/venv/lib -name '*.py' -print0 | grep -zvP "$seldom" |
        setpriv --reuid=comfy --regid=comfy --init-groups \
            xargs -0 -r -n 200 -P "$(nproc)" /home/comfy/venv/bin/python -S -m compileall -qq || true
    ;;
esac
