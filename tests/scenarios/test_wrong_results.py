"""An attempt's result is the app's or the model's doing, and not that of an earlier test or of a site that is down."""

import pytest

from tests.scenarios.harness import WITH_LIBRARY, until

DELETES = """
import pytest

def names(site):
    return [style["name"] for style in site.post("assistant/state", {})["styles"]]

def test_make(site, attempt):
    site.post("assistant/save", {"name": "Made", "prompt": ""})
    attempt.produce("Made")

@pytest.mark.scenario(needs="make")
def test_use(site):
    1 / 0
    assert "Made" in names(site)

@pytest.mark.scenario(needs="make", tags="changes-library", attempts=2)
def test_delete(site):
    assert "Made" in names(site)
    site.post("assistant/replace", {"styles": []})
"""
THROWS = """
def open_with(page, site, folder, script):
    page.route("**/extensions/**", lambda route: route.fulfill(body=script, content_type="text/javascript"))
    page.route("**/fault", lambda route: route.fulfill(status=500))
    page.goto(site.url)
    page.add_script_tag(url=f"extensions/{folder}/panel.js")
    page.evaluate("fetch('fault').then(() => {})")

def test_own(page, site):
    open_with(page, site, "My-Project", "document.body.gone()")

def test_own_promise(page, site):
    open_with(page, site, "my-project", "(async () => document.body.gone())()")

def test_caught_by_the_frontend(page, site):
    open_with(page, site, "my-project", "window.hook = () => document.body.gone()")
    page.evaluate("try { hook() } catch (error) { console.error('Error calling extension', { error }) }")

def test_handled(page, site):
    open_with(page, site, "my-project", "try { document.body.gone() } catch (error) { console.error(error) }")

def test_anothers(page, site):
    open_with(page, site, "other", "document.body.gone()")

def test_endless(page, site, attempt):
    page.goto(site.url)
    page.evaluate("void setInterval(() => out.append('again '), 20)")
    attempt.wait_until_idle(page.locator("#out"), page.get_by_role("button"), limit_minutes=0.01)
"""
OUTAGE = """
import pytest, requests
from gate import wait_at

@pytest.mark.scenario(attempts=2)
def test_it(site):
    wait_at("it")
    try:
        site.request("GET", "")
    except requests.RequestException:
        pytest.fail("The page is empty.")
"""


def test_what_an_earlier_test_deleted_is_made_again(bench):
    bench.declare(WITH_LIBRARY)
    bench.write("test_it.py", DELETES)
    bench.do("run", bench.pack, code=3)
    assert bench.statuses() == {"make.1": "passed", "use.1": "broken", "delete.1": "passed", "delete.2": "passed"}

    bench.write("test_it.py", DELETES.replace("1 / 0", "pass"))
    bench.do("redo")


def test_the_extensions_uncaught_errors_and_an_endless_answer_fail_and_all_errors_are_kept(bench):
    (bench.folder / "__init__.py").touch()
    (bench.folder / "pyproject.toml").write_text('[project]\nname = "my-project"')
    bench.write("test_it.py", THROWS)
    bench.do("run", bench.pack, code=1)

    reasons = {attempt.test: attempt.reason for attempt in bench.run.attempts().values()}
    assert "still growing after 0.01 minutes" in reasons.pop("endless")
    assert (reasons.pop("handled"), reasons.pop("anothers")) == (None, None)
    assert [reason.partition(" throws: ")[0] for reason in reasons.values()] == ["page-error: panel.js:1"] * 3
    [log] = bench.run.files_of("anothers.1", 1).glob("files/*page-errors.log")
    assert "gone is not a function" in log.read_text() and "fault was answered with 500" in log.read_text()


@pytest.mark.slow
def test_a_run_waits_for_a_site_that_went_away_and_its_attempt_can_be_redone(bench, site):
    bench.write("test_it.py", OUTAGE)
    running = bench.start("run", bench.pack)
    bench.reach("it")
    site.is_down = True
    bench.open("it")
    until(lambda: "doesn't answer. The run goes on when it is back." in bench.run.progress().doing)
    site.is_down = False

    assert "site-down" in bench.finish(running, code=3)[0]
    assert bench.statuses() == {"it.1": "broken", "it.2": "passed"}
    bench.do("redo")
