# An X server and a terminal, for COMFY_TEST_INSTALL_VIDEO=x11. terminal.py travels with each recording.
ARG PARENT
FROM $PARENT
RUN set -e; \
    bash /opt/comfy-test/step.sh apt-install xvfb xterm fontconfig fonts-dejavu-core fonts-wqy-microhei; \
    fc-cache --system-only; \
    install -d -m 1777 /tmp/.X11-unix
USER 1000:1000
