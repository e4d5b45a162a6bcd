import pytest

from comfy_test.host.features.sweep.baseline import compare_with
from comfy_test.host.features.sweep.pack_list import each_once
from comfy_test.host.features.sweep.reports import write_history, write_reports
from comfy_test.host.features.sweep.resume import asking, opened
from comfy_test.host.features.sweep.sweep import Sweep
from comfy_test.host.request import Request
from tests.unit.host.features.sweep.scripted import ScriptedSite, packs_in

MARKUP = "<img src=x onerror=alert()>"
MOVED = f"ImportError: cannot import name '{MARKUP}' at line "


def swept(folder, outcomes):
    request, packs = Request(logs=folder / "logs"), each_once(map(str, packs_in(folder, outcomes)))
    with opened(request, asking(request, (*packs, "https://git.invalid/a/later"), left_out=(MARKUP,)), False) as ledger:
        Sweep(ScriptedSite(), request, ledger).run(packs)
    return ledger


@pytest.fixture
def shown(tmp_path, visit, page):
    before = swept(tmp_path, {"<b>узлы #1": "", "old": f"{MOVED}1", "mended": "KeyError: 'x'", "sound": ""})
    after = swept(tmp_path, {"<b>узлы #1": f"{MOVED}7", "old": f"{MOVED}1", "mended": "", "sound": ""})
    compare_with(before, after.folder)
    write_reports(after)
    visit(after.folder)
    return page


def test_failures_come_first_and_are_grouped_by_cause_as_text(shown):
    assert shown.locator("#packs td b").all_inner_texts() == ["failed", "failed", "not run", "passed", "passed"]
    assert shown.locator("#causes summary").all_inner_texts() == [f"2 packs import-failed {MOVED}…"]
    assert shown.locator("img").count() == 0


def test_what_broke_links_to_its_report(shown):
    assert shown.locator("#regressions li > span").all_inner_texts() == ["<b>узлы #1"]
    assert shown.locator("#fixed li > span").all_text_contents() == ["mended"]
    assert shown.locator("#not-compared li > span").all_text_contents() == ["later"]

    shown.click("#regressions li > span a")

    assert "<b>узлы #1" in shown.inner_text("h1")


def test_the_table_is_narrowed_by_words_and_by_verdict(shown):
    shown.fill("#packs input", "IMPORT узлы")
    assert shown.inner_text("#packs output") == "1 of 5"

    shown.fill("#packs input", "")
    shown.select_option("#packs select", "passed")
    assert shown.locator("#packs tbody tr:visible td b").all_inner_texts() == ["passed", "passed"]


def test_the_page_across_nights_says_since_when_each_lane_fails(tmp_path, page):
    fails = {"<b>new": "001", "old": "111", "again": "101", "mended": "110", "sound": "000"}
    for night in range(3):
        write_reports(last := swept(tmp_path, {name: MOVED * int(nights[night]) for name, nights in fails.items()}))
    folders = sorted(path.name for path in last.folder.parent.glob("sweep-*"))

    page.goto(write_history(last).as_uri())

    assert page.locator("#lanes tbody th").all_inner_texts()[:3] == [
        f"{n}\nlinux-cpu" for n in ("<b>new", "again", "old")
    ]
    since = [link.get_attribute("href") for link in page.locator("#lanes .now a").all()]
    assert since == [f"{folders[night]}/index.html" for night in (2, 2, 0)]
    assert (page.locator("#lanes .now", has_text="or earlier").count(), page.locator("img").count()) == (1, 0)
    page.click("#lanes .strip a.failed")
    assert "<b>new" in page.inner_text("h1")
