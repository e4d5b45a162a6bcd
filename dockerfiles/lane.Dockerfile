# ComfyUI itself, compiled, and a record of what it does with no pack. The context is laid out as the image is.
ARG PARENT
FROM $PARENT
COPY . /
# Scripts that ComfyUI never imports may not compile; the boot that follows is the check.
RUN set -e; cd /opt/comfy-test; chown comfy:comfy /home/comfy; chown -R comfy:comfy /home/comfy/ComfyUI; \
    bash step.sh as-user "install ComfyUI" python -m compileall -q -j0 ComfyUI || true; \
    bash step.sh as-user "install ComfyUI" python "$PWD/baseline.py" ComfyUI /tmp/baseline.json; \
    install -m 644 /tmp/baseline.json baseline.json; rm /tmp/baseline.json
USER 1000:1000
