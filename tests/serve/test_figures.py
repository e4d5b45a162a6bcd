"""What the dashboard shows of runs whose figures are known."""

import pytest
from playwright.sync_api import expect

from comfy_test.scenarios.model.run import Child
from tests.serve.person import table, tiles, words
from tests.serve.stored import LOOP, add, score, stored_run


@pytest.fixture
def two_models(client, logs):
    small, large = stored_run(logs, "small", settings={"web": True}), stored_run(logs, "large", settings={"web": False})
    score(client, add(small, "plan.1", ai_seconds=2, timers={"plan": 2}), fit=4, craft=2)
    score(client, add(small, "plan.2", "failed", ai_seconds=4, timers={"plan": 4}, flags=(LOOP, LOOP)), fit=1, craft=1)
    add(small, "plan.3", "broken", ai_seconds=900, timers={"plan": 900}, reason="No card")
    add(small, "fix.1", "failed", section="Repair", ai_seconds=6, flags=(LOOP,))
    add(small, "use.1", "skipped", section="Repair")
    refine = Child(name="refine", title="Refine", status="passed", ai_seconds=10)
    score(client, add(large, "plan.1", ai_seconds=20, timers={"plan": 20}, children=(refine,)), fit=5, craft=4)
    score(client, add(large, "fix.1", section="Repair", ai_seconds=30, timers={"fix": 30}), fit=3)


def listed(page, name):
    return [words(row).lstrip("✓✕! ") for row in page.locator(f"#{name} li").all()]


def test_every_part_of_the_dashboard(page, address, two_models):
    page.goto(f"{address}/dashboard")

    scores = {"score.fit": "3.3 of 5", "score.craft": "2.3 of 5"}
    assert tiles(page) == {"rate": "67%", "findings": "3", "ai": "12.0 s", **scores}
    assert "4 of 6 passed 1 broken left out 1 skipped left out" in words(page.locator("[data-tile=rate]"))
    assert table(page, "leaderboard") == [
        ["large", "100% of 2 attempts", "100% 3 of 3", "0", "4.0 2 scored", "4.0 1 scored", "20.0 s", "0"],
        ["small", "25%", "33% 1 of 3", "1", "2.5 2 scored", "1.5 2 scored", "4.0 s", "3"],
    ]
    assert table(page, "sections") == [
        *(["Create"], ["large", "100% 2 of 2", "4.5"], ["small", "50% 1 of 2, 1 broken", "2.0"]),
        *(["Repair"], ["large", "100% 1 of 1", "–"], ["small", "0% 0 of 1", "–"]),
    ]
    assert table(page, "timers") == [["plan"], ["large", "20.0 s"], ["small", "3.0 s"], ["fix"], ["large", "30.0 s"]]
    assert table(page, "findings") == [["loop", "0", "3"]]
    marks = page.locator("#chart circle.whole")
    assert [(mark.get_attribute("cx"), mark.get_attribute("cy")) for mark in marks.all()] == [
        ("100.00%", "12.50%"),
        ("15.00%", "75.00%"),
    ]
    assert listed(page, "unreviewed") == ["Fix #1 small", "Plan › Refine #1 large", "Fix #1 large"]
    assert listed(page, "lowest") == ["Plan #2 small 1.0", "Plan #1 small 3.0", "Plan #1 large 4.5"]
    assert listed(page, "slowest")[:2] == ["Fix #1 large 30.0 s", "Plan #1 large 20.0 s"]
    assert listed(page, "failed") == ["Fix #1 small", "Plan #2 small"]
    assert listed(page, "flaky") == ["Plan small 1 of 2 passed"]
    assert listed(page, "broken") == ["Plan #3 small · No card"]


def test_a_filter_holds_for_the_figures_the_review_and_the_export(page, address, client, two_models):
    page.goto(f"{address}/dashboard")
    with page.expect_navigation():
        page.get_by_label("Compare by").select_option("web")
    assert [row[0] for row in table(page, "leaderboard")] == ["off", "on"]
    with page.expect_navigation():
        page.locator("[name=where]").first.select_option(label="large")

    assert tiles(page)["rate"] == "100%"
    export = client.get(page.get_by_role("link", name="Export JSON").get_attribute("href"))
    assert [row["label"] for row in export.json["attempts"]] == ["large"] * 3
    page.get_by_role("link", name="Review 2").click()
    expect(page.locator("h1")).to_contain_text("Plan › Refine")


def test_the_better_rate_leads_and_more_attempts_only_break_a_tie(page, address, logs):
    twice = stored_run(logs, "twice")
    add(twice, "plan.1"), add(twice, "plan.2")
    add(stored_run(logs, "lucky"), "plan.1")
    add(stored_run(logs, "unknown"), "plan.1", "broken")
    add(stored_run(logs, "hopeless"), "plan.1", "failed")
    proven = stored_run(logs, "proven")
    for number in range(1, 31):
        add(proven, f"plan.{number}", "passed" if number > 1 else "failed")
    add(stored_run(logs, "another pack's", folder="/packs/other"), "plan.1")
    page.goto(f"{address}/runs/{proven.id}")
    page.locator("#attempts").get_by_role("link", name="Dashboard").click()

    assert [row[:3] for row in table(page, "leaderboard")] == [
        ["twice", "100%", "100% 2 of 2"],
        ["lucky", "100%", "100% 1 of 1"],
        ["proven", "97%", "97% 29 of 30"],
        ["hopeless", "0%", "0% 0 of 1"],
        ["unknown", "–", "– 0 of 0"],
    ]
    ranges = [each.get_attribute("title") for each in page.locator(".range").all()]
    assert ranges == ["34% to 100%", "21% to 100%", "83% to 99%", "0% to 79%"]


def test_only_the_tests_that_all_ran_decide_the_order(page, address, logs):
    thorough, easy = stored_run(logs, "thorough"), stored_run(logs, "easy")
    add(thorough, "plan.1"), add(thorough, "hard.1", "failed"), add(thorough, "hard.2", "failed")
    for number, status in enumerate(("passed", "passed", "failed"), 1):
        add(easy, f"plan.{number}", status)
    page.goto(f"{address}/dashboard")

    assert [row[:2] for row in table(page, "leaderboard")] == [["thorough", "100% of 1 attempt"], ["easy", "67%"]]
    expect(page.locator("#leaderboard")).to_contain_text("the 1 of 2 that all ran")


@pytest.mark.parametrize("fake", [{"settings": {"fakeModel": True}}, {"found_fake_model": True}], ids=str)
def test_fake_answers_are_never_booked_to_a_real_model(page, address, client, logs, fake):
    add(stored_run(logs, "real"), "plan.1", "failed")
    add(faked := stored_run(logs, "real", **fake), "plan.1")
    stored = faked.path / "run.json"
    stored.write_text(stored.read_text().replace('"label": "fake"', '"label": "real"'))  # As format 1 has it.
    page.goto(f"{address}/dashboard")

    assert [row[:3] for row in table(page, "leaderboard")] == [["real", "0%", "0% 0 of 1"]]
    expect(page.locator("#leaderboard")).to_contain_text("Left out: 1 run of the fake model.")
    assert [row["label"] for row in client.get("/scores.json").json["attempts"]] == ["real", "fake"]
    page.goto(f"{address}/dashboard?where=model=fake")
    assert [row[:2] for row in table(page, "leaderboard")] == [["fake", "100%"]]


def test_scores_of_an_earlier_rubric_are_shown_in_the_latest_range(page, address, client, logs):
    score(client, add(stored_run(logs, "old", rubric={"fit": {"min": 0, "max": 2}}), "plan.1"), fit=1)
    add(stored_run(logs, "new"), "plan.1")
    page.goto(f"{address}/dashboard")

    assert (tiles(page)["score.fit"], tiles(page)["score.craft"]) == ("3.0 of 5", "–")


@pytest.mark.parametrize("path", ["/", "/new", "/runs", "/review", "/dashboard", "/dashboard/flaky", "/lanes"])
def test_each_page_opens_when_empty_and_beside_a_damaged_run(client, logs, path):
    assert client.get(path).status_code == 200
    add(stored_run(logs, "", rubric={}), "plan.1")
    (damaged := stored_run(logs)).path.joinpath("attempts.jsonl").write_text("{\n")

    answer = client.get(path)

    assert answer.status_code == 200
    assert (f"{damaged.id} is left out" in answer.text) == (path in ("/runs", "/dashboard"))
