# Another Python than a bootstrapped Debian's own, from conda-forge: for the pack, and for the runner that parses it.
ARG PARENT
FROM $PARENT
ARG VERSION CHANNEL PIP_INDEX_URL
COPY . /opt/comfy-test/
RUN set -e; cd /opt/comfy-test; \
    venv/bin/pip install --no-cache-dir -r conda.txt; \
    venv/bin/python conda.py /opt/python "$CHANNEL" "python=$VERSION"; \
    ln -s /opt/python/bin/python3 /usr/local/bin/python3; \
    python3 -m compileall -q -j0 "/opt/python/lib/python$VERSION" >/dev/null || true; \
    /opt/python/bin/python3 -m venv --clear venv; \
    venv/bin/pip install --no-cache-dir -r uv.txt
