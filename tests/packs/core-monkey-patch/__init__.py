import comfy.utils


def common_upscale(samples, width, height):
    return samples


comfy.utils.common_upscale = common_upscale
NODE_CLASS_MAPPINGS = {}
