import traceback

try:
    open("weights/manifest.txt").read()
except Exception:
    traceback.print_exc()
