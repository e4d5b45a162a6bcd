import json
import os

with open(os.path.join(os.path.dirname(__file__), "styles.json")) as file:
    STYLES = json.load(file)

NODE_CLASS_MAPPINGS = {}
