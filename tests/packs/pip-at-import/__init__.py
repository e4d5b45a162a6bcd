import subprocess
import sys

subprocess.run([sys.executable, "-m", "pip", "install", "--no-index", "numpy"], check=False)

NODE_CLASS_MAPPINGS = {}
