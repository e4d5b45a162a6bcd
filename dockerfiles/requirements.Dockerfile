# ComfyUI's requirements in the pack's environment, and the runner's in its own.
ARG PARENT
FROM $PARENT
ARG DATE_OPTIONS UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_INDEX_STRATEGY
COPY . /opt/comfy-test/
RUN set -e; cd /opt/comfy-test; \
    venv/bin/uv pip install --no-cache --compile-bytecode --python venv -r runner.txt; \
    venv/bin/uv pip freeze --no-cache --python /home/comfy/venv | grep -E '^torch(vision|audio)?==' > triple.txt; \
    bash step.sh as-user "install ComfyUI's requirements" \
        uv pip install $DATE_OPTIONS -c "$PWD/triple.txt" -r "$PWD/requirements.txt"; \
    bash step.sh compile
