# Wine, with a drive C: that is the user's home, and the runner's packages. The stages that follow are the same here
# and in a Windows container: each runs `windows-step`, which both provide.
ARG PARENT
FROM $PARENT
ARG CHANNEL PIP_INDEX_URL UV_DEFAULT_INDEX
# Wine's own C runtime lacks functions that numpy calls, and Intel's OpenMP asks it for a topology that it can't give.
ENV WINEPREFIX=/home/comfy/.wine \
    WINEDEBUG=-all,err+module \
    WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe,winemenubuilder.exe,mscoree,mshtml=d" \
    KMP_AFFINITY=disabled
COPY . /opt/comfy-test/
RUN set -e; cd /opt/comfy-test; \
    bash step.sh apt-install wine wine64; \
    venv/bin/pip install --no-cache-dir -r conda.txt; \
    venv/bin/uv pip install --no-cache --compile-bytecode --python venv -r runner.txt; \
    install windows-step /usr/local/bin/; chown comfy:comfy record; \
    windows-step make_prefix
