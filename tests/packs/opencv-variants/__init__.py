from cv2 import ximgproc  # noqa: F401

NODE_CLASS_MAPPINGS = {}
