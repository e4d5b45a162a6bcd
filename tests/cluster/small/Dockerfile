# A lane with no torch and no ComfyUI. The real runner gets through `syntax` and `install` in it.
ARG PARENT
FROM $PARENT
ARG UV_DEFAULT_INDEX
COPY . /opt/comfy-test/
RUN set -e; cd /opt/comfy-test; \
    venv/bin/uv pip install --no-cache --compile-bytecode --python venv -r runner.txt; \
    bash step.sh as-user "create the environment" uv venv --python python3 venv; \
    bash step.sh as-user "install ComfyUI" mkdir -p ComfyUI/custom_nodes; \
    cp torch.py /home/comfy/venv/lib/python3*/site-packages/; \
    echo '{"schema": 1, "nodes": [], "scripts": [], "pip_check": []}' > baseline.json
USER 1000:1000
