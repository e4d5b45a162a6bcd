# ComfyUI, or the whole portable bundle, and a record of what it does with no pack.
ARG PARENT
FROM $PARENT
COPY . /
RUN windows-step record_baseline
