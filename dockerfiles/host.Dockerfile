# The comfy-test command itself, for a host that runs in a pod. It has git and no Docker engine.
ARG PARENT
FROM $PARENT
ARG UV_DEFAULT_INDEX
COPY . /opt/comfy-test/host/
RUN set -e; cd /opt/comfy-test; \
    venv/bin/uv pip install --no-cache --compile-bytecode --python venv -r host/comfy_test/_data/images/host.txt; \
    echo "$PWD/host" > "$(echo venv/lib/python3*/site-packages)/comfy-test.pth"; \
    venv/bin/python -m compileall -q -x /_data/ host; \
    printf '#!/bin/sh\nexec /opt/comfy-test/venv/bin/python -P -m comfy_test "$@"\n' > /usr/local/bin/comfy-test; \
    chmod 755 /usr/local/bin/comfy-test
USER 1000:1000
CMD ["comfy-test", "--help"]
