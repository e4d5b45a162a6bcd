"""Correcting a run's record, scoring a test on its own criteria, and comparing models test by test."""

import pytest

from comfy_test.scenarios.model.run import Child, Evidence, Progress, Text
from comfy_test.scenarios.store.runs import as_json
from tests.serve.person import press, table, words
from tests.serve.stored import add, exported, score, stored_run


def correct(client, run, status=303, **form):
    answer = client.post(f"/runs/{run.id}/corrections", data=form)
    assert answer.status_code == status, answer.text


def test_a_correction_changes_the_figures_and_keeps_the_earlier_value(client, logs):
    add(run := stored_run(logs), "new.1", "failed", children=(Child(name="refine", title="Refine", status="passed"),))
    stored = [(run.path / name).read_bytes() for name in ("run.json", "attempts.jsonl")]

    correct(client, run, action="relabel", label="large")
    correct(client, run, 400, action="overrule", key="new.1", verdict="passed", note=" ")
    correct(client, run, action="overrule", key="new.1", verdict="passed", note="<b>The check was wrong</b>")
    correct(client, run, action="overrule", key="new.1", child="refine", verdict="broken", note="An outage")

    rows = [(row["label"], row["status"], row["overruled_from"]) for row in exported(client, "?where=model=large")]
    assert rows == [("large", "passed", "failed"), ("large", "broken", "passed")]
    assert [(each["earlier"], each["value"]) for each in as_json(run)["corrections"]][:2] == [
        ("small", "large"),
        ("failed", "passed"),
    ]
    assert stored == [(run.path / name).read_bytes() for name in ("run.json", "attempts.jsonl")]
    assert "&lt;b&gt;The check was wrong" in client.get(f"/runs/{run.id}").text


def test_an_excluded_run_is_in_no_figure_until_it_is_included_again(client, logs):
    add(run := stored_run(logs), "new.1")
    add(stored_run(logs, "other"), "new.1")
    (run.path / "corrections.jsonl").write_bytes(b'{"schema": 1, "kind": "inc')

    correct(client, run, action="exclude")
    assert [row["label"] for row in exported(client)] == ["other"]
    assert len(exported(client, f"?run={run.id}")) == 1
    correct(client, run, action="include")
    assert len(exported(client)) == 2


def test_a_fake_models_run_cannot_be_given_a_real_name(client, logs):
    add(run := stored_run(logs, settings={"fakeModel": True}), "new.1")

    correct(client, run, 400, action="relabel", label="large")


def test_a_deletion_asks_first_and_spares_a_run_in_progress(page, address, client, logs):
    add(run := stored_run(logs), "new.1")
    with run.supervising():
        run.save_progress(Progress(state="running"))
        assert client.post(f"/runs/{run.id}/delete").status_code == 400
    page.goto(f"{address}/runs/{run.id}")

    page.get_by_role("link", name="Delete…").click()
    assert "1 attempt" in words(page.locator("main"))
    assert run.path.is_dir()
    with page.expect_navigation():
        press(page, "Delete the run")
    assert not run.path.exists()


def test_a_test_is_scored_on_its_own_criteria_and_one_may_not_apply(page, address, client, logs):
    run = stored_run(logs)
    whole, part, _ = add(run, "a.1"), add(run, "b.1", rubric=("fit",)), add(run, "c.1", rubric=())

    assert score(client, part, fit=3) == {"unreviewed": 1}
    page.goto(address + whole)
    with page.expect_navigation():
        for key in ("5", "x", "Enter"):
            page.keyboard.press(key)

    assert "All reviewed" in words(page.locator("main"))
    assert next((row["scores"], row["not_applicable"]) for row in exported(client)) == ({"fit": 5}, ["craft"])


@pytest.mark.parametrize("width", [800, 1600])
def test_models_are_compared_test_by_test_with_the_change_since_their_last_run(page, address, logs, width):
    for label, statuses in (("small", "passed passed"), ("large", "passed passed"), ("small", "passed failed")):
        run = stored_run(logs, label, facts={"extension": "1.0"})
        for number, status in enumerate(statuses.split(), 1):
            add(run, f"new.{number}", status, Evidence(texts=(Text(name="Answer", text=f"{label} {status}"),)))
    add(run, "extra.1")
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(f"{address}/dashboard")

    assert table(page, "tests") == [["New", "100% 2 of 2", "75% 3 of 4 ▼ 50"], ["Extra", "not run", "100% 1 of 1"]]
    assert [row[1] for row in table(page, "leaderboard")] == ["100%", "75% ▼ 50 of 4 attempts"]
    page.locator("#tests").get_by_role("link", name="New").click()
    columns = page.locator(".answers > section")
    assert [words(columns.nth(at).locator(".text").first) for at in (0, 1)] == ["large passed", "small failed"]
    assert columns.first.bounding_box()["y"] == columns.last.bounding_box()["y"]
