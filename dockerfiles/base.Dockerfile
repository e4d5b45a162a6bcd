# Debian and Python, plus what an ordinary desktop has: git, libGL, libEGL, glib, libgomp and a font.
# The image has no compiler and no ffmpeg.
#
# All the Dockerfiles keep to the legacy builder's syntax, and to few instructions: on some storage drivers each
# one walks the whole image.
ARG PARENT
FROM $PARENT
ARG DEBIAN_MIRROR PIP_INDEX_URL
ENV LANG=C.UTF-8 \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt \
    PIP_DISABLE_PIP_VERSION_CHECK=1
LABEL comfy-test.managed=true
COPY . /opt/comfy-test/
RUN set -e; cd /opt/comfy-test; mkdir record; \
    if [ -s extra-ca.crt ]; then cp extra-ca.crt /usr/local/share/ca-certificates/; update-ca-certificates; fi; \
    if [ -n "$DEBIAN_MIRROR" ]; then \
        . /etc/os-release; rm -f /etc/apt/sources.list.d/debian.sources; \
        echo "deb $DEBIAN_MIRROR $VERSION_CODENAME main" > /etc/apt/sources.list; \
    fi; \
    bash step.sh apt-install git libgl1 libegl1 libglib2.0-0 libgomp1 fontconfig fonts-dejavu-core; \
    useradd --create-home --uid 1000 comfy; \
    install -d -m 1777 /inbox; install -d -o comfy -g comfy /outbox; \
    python3 -m compileall -q -j0 "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" >/dev/null || true; \
    python3 -m venv venv; \
    venv/bin/pip install --no-cache-dir -r uv.txt
CMD ["/opt/comfy-test/venv/bin/python", "-I", "/opt/comfy-test/bootstrap.py", "wait"]
