# The pack's environment, with the torch triple in it before anything else.
ARG PARENT
FROM $PARENT
ARG TRIPLE FROM_TORCH_INDEX TORCH_INDEX UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_INDEX_STRATEGY
COPY . /opt/comfy-test/
# FROM_TORCH_INDEX comes from the torch index alone, so that a wrong index fails instead of bringing another build.
# numpy and pillow leave again after the check: ComfyUI's requirements name them, perhaps as of an earlier date.
RUN set -e; step="bash /opt/comfy-test/step.sh as-user"; \
    $step "create the environment" uv venv --seed --python python3 venv; \
    if [ -n "$TORCH_INDEX" ]; then \
        UV_DEFAULT_INDEX="$TORCH_INDEX" $step "install torch" uv pip install --no-deps $FROM_TORCH_INDEX; \
    fi; \
    $step "install torch" uv pip install $TRIPLE; \
    bash /opt/comfy-test/step.sh compile; \
    $step "install torch" python /opt/comfy-test/check_torch.py; \
    $step "install torch" uv pip uninstall numpy pillow
