# The pack's Python for Windows, from conda-forge, with the torch triple in it before anything else.
ARG PARENT
FROM $PARENT
ARG VERSION CHANNEL TRIPLE FROM_TORCH_INDEX TORCH_INDEX UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_INDEX_STRATEGY
COPY . /opt/comfy-test/
RUN windows-step install_torch
