"""How the extension's library and settings are saved and restored. comfy-test decides when."""

import json


def backups(site):
    return site.post("assistant/backups", {})


def back_up(site, note):
    return site.post("assistant/back_up", {"note": note})


def pin(site, backup, pinned):
    site.post("assistant/pin", {"id": backup, "pinned": pinned})


def restore(site, backup):
    site.post("assistant/restore", {"id": backup})


def delete(site, backup):
    site.post("assistant/delete_backup", {"id": backup})


def load_known(site, file):
    site.post("assistant/replace", {"styles": json.loads(file.read_bytes())})


def contents(site):
    return [style["name"] for style in site.post("assistant/state", {})["styles"]]


def read_settings(site):
    return site.post("assistant/settings_file", {})


def write_settings(site, text):
    site.post("assistant/write_settings_file", {"text": text})
