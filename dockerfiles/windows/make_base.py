"""In a Windows container: the folders, the authorities to trust and the runner's environment."""

import os
import ssl
import subprocess
import venv

from steps import HOME, TOOL

_USERS = "*S-1-5-32-545"
_BEGIN = "-----BEGIN CERTIFICATE-----"

(TOOL / "record").mkdir()
for folder in (HOME, HOME.parents[1] / "inbox", HOME.parents[1] / "outbox"):
    folder.mkdir(parents=True)
    subprocess.run(["icacls", folder, "/grant", f"{_USERS}:(OI)(CI)M"], check=True)

venv.create(TOOL / "venv", with_pip=True)
if _BEGIN in (extra := (TOOL / "extra-ca.crt").read_text("utf-8-sig")):
    public = (TOOL / "venv/Lib/site-packages/pip/_vendor/certifi/cacert.pem").read_text("utf-8")
    (bundle := TOOL / "ca.crt").write_text(f"{public}\n{extra}", "utf-8")
    ssl.create_default_context(cafile=bundle)  # A file that is no PEM fails here, by name.
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS"):
        os.environ[name] = str(bundle)
        subprocess.run(["setx", "/M", name, bundle], check=True)
lists = [word for name in ("uv", "conda", "runner") for word in ("-r", str(TOOL / f"{name}.txt"))]
subprocess.run([str(TOOL / "venv/Scripts/python.exe"), "-m", "pip", "install", "--no-cache-dir", *lists], check=True)
