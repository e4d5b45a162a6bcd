# The runner and an empty environment of the lane's Python, for levels that only read the pack's source.
ARG PARENT
FROM $PARENT
ARG UV_DEFAULT_INDEX
COPY . /opt/comfy-test/
RUN set -e; cd /opt/comfy-test; \
    venv/bin/uv pip install --no-cache --compile-bytecode --python venv -r runner.txt; \
    python3 -m venv --without-pip /home/comfy/venv; \
    echo '{}' > baseline.json
USER 1000:1000
