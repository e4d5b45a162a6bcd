# Chromium and the recorder in a Windows container.
ARG PARENT
FROM $PARENT
ARG UV_DEFAULT_INDEX
COPY . /opt/comfy-test/
RUN windows-step install_browser
