"""The user's styles, their backups and the settings, as files. Each action is a route."""

import json
import uuid
from collections import deque

VERSION = "1.0.0"
LOOSE_BACKUPS = 3
"""A further one pushes the oldest out, unless that is pinned."""
DEFAULTS = {"url": "http://127.0.0.1:8080/v1", "model": "local", "allow_delete": False}
ACTIONS = (
    *("state", "save", "delete", "replace", "configure", "settings_file", "write_settings_file"),
    *("backups", "back_up", "pin", "restore", "delete_backup", "log", "calls"),
)


class Refused(Exception):
    pass


class Library:
    def __init__(self, folder):
        self._folder = folder
        self._calls = deque(maxlen=200)

    def act(self, action, arguments):
        if action not in ACTIONS:
            raise Refused(f"There is no action '{action}'.")
        return getattr(self, action)(**arguments)

    def state(self):
        return {"version": VERSION, "styles": self.styles(), "settings": self.settings()}

    def styles(self):
        return json.loads(self._read("styles.json") or "[]")

    def save(self, name, prompt):
        self.replace([*(each for each in self.styles() if each["name"] != name), {"name": name, "prompt": prompt}])

    def delete(self, name):
        if not self.settings()["allow_delete"]:
            raise Refused("Deleting is turned off.")
        self.replace([each for each in self.styles() if each["name"] != name])

    def replace(self, styles):
        self._write("styles.json", json.dumps(styles, indent=2))

    def settings(self):
        return DEFAULTS | json.loads(self.settings_file() or "{}")

    def configure(self, **changes):
        self.write_settings_file(json.dumps(self.settings() | changes, indent=2))

    def settings_file(self):
        return self._read("settings.json")

    def write_settings_file(self, text):
        self._write("settings.json", text)

    def backups(self):
        return [{key: each[key] for key in ("id", "note", "pinned")} for each in self._backups()]

    def back_up(self, note=""):
        new = {"id": uuid.uuid4().hex[:8], "note": note, "pinned": False, "file": self._read("styles.json")}
        backups = [*self._backups(), new]
        pushed_out = [each for each in backups if not each["pinned"]][:-LOOSE_BACKUPS]
        self._keep([each for each in backups if each not in pushed_out])
        return new["id"]

    def pin(self, id, pinned):
        self._keep([each | {"pinned": pinned} if each["id"] == id else each for each in self._backups()])

    def restore(self, id):
        for backup in self._backups():
            if backup["id"] == id:
                return self._write("styles.json", backup["file"])
        raise Refused(f"There is no backup {id}.")

    def delete_backup(self, id):
        self._keep([each for each in self._backups() if each["id"] != id])

    def log(self, asked, answered):
        self._calls.append(
            {"number": self._calls[-1]["number"] + 1 if self._calls else 1, "asked": asked, "answered": answered}
        )

    def calls(self, after=0):
        return [call for call in self._calls if call["number"] > after]

    def _backups(self):
        return json.loads(self._read("backups.json") or "[]")

    def _keep(self, backups):
        self._write("backups.json", json.dumps(backups))

    def _read(self, name):
        file = self._folder / name
        return file.read_bytes().decode() if file.exists() else None

    def _write(self, name, text):
        self._folder.mkdir(parents=True, exist_ok=True)
        if text is None:
            (self._folder / name).unlink(missing_ok=True)
        else:
            (self._folder / "draft").write_bytes(text.encode())
            (self._folder / "draft").replace(self._folder / name)
