import os
import sys

sys.path.insert(0, os.path.dirname(__file__))
NODE_CLASS_MAPPINGS = {}
