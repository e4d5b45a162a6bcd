# A lane with nvcc and CUDA's headers, from conda-forge. nvcc brings a host compiler that it is known to accept.
ARG PARENT
FROM $PARENT
ARG SPECS CHANNEL PIP_INDEX_URL
ENV CUDA_HOME=/usr/local/cuda PATH=$PATH:/usr/local/cuda/bin
USER root
COPY . /opt/comfy-test/
RUN set -e; cd /opt/comfy-test; \
    venv/bin/pip install --no-cache-dir -r conda.txt; \
    venv/bin/python conda.py /opt/cuda "$CHANNEL" $SPECS; \
    mkdir -p /usr/local/cuda/bin; cd /usr/local/cuda; \
    ln -s /opt/cuda/targets/*/include include; ln -s /opt/cuda/targets/*/lib lib64; \
    printf '#!/bin/sh\nexec /opt/cuda/bin/nvcc -ccbin %s "$@"\n' /opt/cuda/bin/*-conda-linux-gnu-g++ > bin/nvcc; \
    chmod +x bin/nvcc; \
    echo '__global__ void k() {}' > /tmp/k.cu; nvcc -c /tmp/k.cu -o /tmp/k.o; rm /tmp/k.*
USER 1000:1000
