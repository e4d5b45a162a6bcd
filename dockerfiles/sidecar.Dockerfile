# Chromium and the recorder. Debian's build of the browser serves amd64 and arm64 alike.
# The headless shell draws no browser window, and so starts with half the work.
ARG PARENT
FROM $PARENT
ARG UV_DEFAULT_INDEX
COPY . /opt/comfy-test/
RUN set -e; cd /opt/comfy-test; \
    bash step.sh apt-install chromium-headless-shell \
        fontconfig fonts-dejavu-core fonts-noto-color-emoji fonts-wqy-microhei; \
    venv/bin/uv pip install --no-cache --compile-bytecode --python venv -r sidecar.txt; \
    fc-cache --system-only
USER 1000:1000
