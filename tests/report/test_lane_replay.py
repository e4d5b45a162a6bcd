"""The install replay."""

import json
import shutil

from playwright.sync_api import expect


def pasted(page):
    page.evaluate("document.body.append(Object.assign(document.createElement('textarea'), {id: 'paste'}))")
    page.locator("#paste").press("ControlOrMeta+v")
    return page.locator("#paste").input_value()


def test_it_copies_the_text_of_install_jsonl(page, visit, build_lane):
    folder = build_lane("failed")
    visit(folder, "#/replay")
    page.get_by_label("Copy the run's log").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    _, *rows = map(json.loads, (folder / "install.jsonl").read_text("utf-8").splitlines())
    assert pasted(page).splitlines() == [row["m"] for row in rows]


def test_the_packs_own_commands_can_be_copied_with_no_clipboard_api(page, visit, build_lane):
    page.add_init_script("delete Navigator.prototype.clipboard")
    visit(build_lane(), "#/replay")
    page.get_by_label("Copy the commands").click()
    assert pasted(page) == "pip install -r requirements.txt"


def test_a_chapter_button_jumps_to_its_chapter(page, visit, build_lane):
    visit(build_lane(), "#/replay")
    chapter = page.get_by_role("button", name="install the nodepack")
    chapter.click()
    expect(page.locator(".now")).to_have_text("install the nodepack")
    expect(chapter).to_have_attribute("aria-current", "true")
    expect(page.get_by_label("Time in the run")).to_have_value("1.1")
    expect(page.get_by_text("$ pip install -r requirements.txt")).to_be_in_viewport()
    # This one shares its moment with the next.
    page.get_by_role("button", name="INSTALL 0:00").click()
    expect(page.locator(".now")).to_have_text("INSTALL")


def test_it_plays_pauses_changes_speed_and_scrubs(page, visit, build_lane):
    page.clock.install(time=0)
    visit(build_lane(), "#/replay")
    page.clock.pause_at(3600)
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(2000)
    expect(page.locator(".now")).to_have_text("$ pip install -r requirements.txt")
    expect(page.get_by_text("Successfully installed")).to_have_css("opacity", "0")

    page.get_by_role("button", name="Pause").click()
    page.clock.run_for(5000)
    expect(page.locator(".now")).to_have_text("$ pip install -r requirements.txt")

    page.get_by_label("Time in the run").fill("6.85")
    expect(page.locator(".now")).to_have_text("Starting server")

    page.get_by_label("Speed").select_option("16")
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(1000)
    expect(page.locator(".now")).to_have_text("Run complete")
    expect(page.get_by_role("button", name="Play")).to_be_visible()


def test_search_steps_through_the_matches(page, visit, build_lane):
    visit(build_lane(), "#/replay")
    search = page.get_by_label("Search the run's log")
    search.fill("SAYS 3")
    expect(page.locator("output")).to_have_text("1 of 2")
    expect(page.locator(".now mark")).to_have_text("says 3")
    search.press("Enter")
    expect(page.locator(".now")).to_have_text("swirl says 3")
    search.fill("[Console-warning] s")
    expect(page.locator("output")).to_have_text("1 of 1")
    search.fill(".*(")
    expect(page.locator("output")).to_have_text("no match")


def test_the_install_video_may_come_later_or_never(page, visit, build_lane, complaints):
    folder = build_lane()
    visit(folder, "#/")
    assert complaints == []
    page.locator("#workflows").get_by_role("link", name="The install").click()
    expect(page.locator("#install-video")).to_contain_text("This run has no install video.")

    shutil.copytree(folder / "videos/swirl", folder / "videos/install")
    page.reload()
    expect(page.locator("#install-video video")).to_have_js_property("duration", 6)
    complaints[:] = [text for text in complaints if "ERR_FILE_NOT_FOUND" not in text]
