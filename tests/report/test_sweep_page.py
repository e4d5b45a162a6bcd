import pytest

from comfy_test.host.features.sweep.pack_list import each_once
from comfy_test.host.features.sweep.resume import opened
from comfy_test.host.features.sweep.status import write_sweep_page
from comfy_test.host.features.sweep.sweep import Sweep
from comfy_test.host.request import Request
from tests.unit.host.features.sweep.scripted import ScriptedSite, packs_in

MARKUP = "<img src=x onerror=alert()>"
MOVED = f"ImportError: cannot import name '{MARKUP}' at line "


def swept(folder, outcomes):
    request, packs = Request(logs=folder / "logs"), each_once(map(str, packs_in(folder, outcomes)))
    with opened(request, (*packs, "https://git.invalid/a/later"), (MARKUP,), resume=False) as ledger:
        Sweep(ScriptedSite(), request, ledger).run(packs)
    return ledger


@pytest.fixture
def shown(tmp_path, visit, page):
    before = swept(tmp_path, {"<b>узлы #1": "", "old": f"{MOVED}1", "mended": "KeyError: 'x'", "sound": ""})
    after = swept(tmp_path, {"<b>узлы #1": f"{MOVED}7", "old": f"{MOVED}1", "mended": "", "sound": ""})
    write_sweep_page(after, before)
    visit(after.folder)
    return page


def test_failures_come_first_and_are_grouped_by_cause_as_text(shown):
    assert shown.locator("#packs td b").all_inner_texts() == ["failed", "failed", "not run", "passed", "passed"]
    assert shown.locator("#causes summary").all_inner_texts() == [f"2 packs import-failed {MOVED}…"]
    assert shown.locator("img").count() == 0


def test_what_broke_links_to_its_report(shown):
    assert shown.locator("#newly-failing li > span").all_inner_texts() == ["<b>узлы #1"]
    assert shown.locator("#fixed li > span").all_text_contents() == ["mended"]
    assert shown.locator("#not-compared li > span").all_text_contents() == ["later"]

    shown.click("#newly-failing li > span a")

    assert "<b>узлы #1" in shown.inner_text("h1")


def test_the_table_is_narrowed_by_words_and_by_verdict(shown):
    shown.fill("#packs input", "IMPORT узлы")
    assert shown.inner_text("#packs output") == "1 of 5"

    shown.fill("#packs input", "")
    shown.select_option("#packs select", "passed")
    assert shown.locator("#packs tbody tr:visible td b").all_inner_texts() == ["passed", "passed"]
