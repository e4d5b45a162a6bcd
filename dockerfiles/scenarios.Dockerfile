# The sidecar, with pytest and the fake model. It only waits: the host starts each worker in it.
ARG PARENT
FROM $PARENT
ARG UV_DEFAULT_INDEX
USER 0
COPY . /opt/comfy-test/
RUN set -e; cd /opt/comfy-test; \
    venv/bin/uv pip install --no-cache --compile-bytecode --python venv -r scenarios.txt
USER 1000:1000
# As long as a lane is held, so that neither outlasts a killed host for ever.
CMD ["sleep", "86400"]
