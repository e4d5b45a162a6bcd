"""Stands for Comfy Desktop: launches the installation that its profile names, and shows it in a real Chromium.

The command and the files are those of the app's own source. Chromium gets the app's switches, as Electron does.
"""

import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

profile = Path(next(word for word in sys.argv if word.startswith("--user-data-dir=")).partition("=")[2])
settings = json.loads((profile / "settings.json").read_bytes())
records = json.loads((profile / "installations.json").read_bytes())
[record] = [each for each in records if each["id"] == settings["autoLaunchOnStartup"]]
root, arguments = Path(record["installPath"]), record["launchArgs"].split()
port = int(arguments[arguments.index("--port") + 1])

(root / "logs").mkdir(exist_ok=True)
with (root / "logs/comfyui.log").open("wb") as log:
    command = [root / "ComfyUI/.venv/bin/python3", "-s", "ComfyUI/main.py", *arguments]
    server = subprocess.Popen(command, cwd=root, stdout=log, stderr=log)
while socket.socket().connect_ex(("127.0.0.1", port)):
    if server.poll() is not None:
        sys.exit(1)
    time.sleep(0.1)

for lock in profile.glob("Singleton*"):
    lock.unlink()
quiet = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
subprocess.run([shutil.which("chromium"), *quiet, *sys.argv[1:], f"http://127.0.0.1:{port}/"], check=False)
