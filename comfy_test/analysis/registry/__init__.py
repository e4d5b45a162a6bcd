"""The checks of the `registry` level, which follow `comfy node publish` and the Comfy Registry's specification."""
