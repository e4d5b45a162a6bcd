from pathlib import Path

from comfy_test.comfyui import client
from comfy_test.model.codes import CODES, RETIRED_CODES
from comfy_test.model.finding import Finding
from comfy_test.runner.probe import running

ROOT = Path(__file__).parents[3]


def test_every_code_is_made_somewhere():
    source = "".join(path.read_text() for path in (ROOT / "comfy_test").rglob("*.py") if path.name != "codes.py")

    assert [code for code in CODES if f'"{code}"' not in source] == []


def test_a_retired_code_is_in_the_changelog_and_still_opens_in_a_stored_finding():
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")

    for code in RETIRED_CODES:
        assert code not in CODES and f"`{code}`" in changelog
        assert Finding.model_validate({"code": code, "severity": "note", "message": "", "hint": ""}).code == code


def test_the_probe_knows_the_clients_mark_for_validating():
    assert running.VALIDATE_ONLY == client.VALIDATE_ONLY
