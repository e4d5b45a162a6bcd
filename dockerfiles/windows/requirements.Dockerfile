# ComfyUI's requirements in the pack's Python for Windows.
ARG PARENT
FROM $PARENT
ARG VERSION DATE_OPTIONS UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_INDEX_STRATEGY
COPY . /opt/comfy-test/
RUN windows-step install_requirements
