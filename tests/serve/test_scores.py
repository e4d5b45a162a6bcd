import csv
import io

import pytest
from playwright.sync_api import expect

from comfy_test.scenarios.model.run import Child, Evidence, Text
from comfy_test.scenarios.store.runs import RunFolder
from tests.serve.person import score_and_go_on
from tests.serve.stored import add, exported, score, stored_run


def scores(client):
    return [row["scores"] for row in exported(client)]


def test_the_keyboard_scores_corrects_and_comments(page, address, client, logs):
    run = stored_run(logs)
    first, second = add(run, "plan.1"), add(run, "plan.2")
    page.goto(address + first)

    for key in ("9", "4", "2", "ArrowUp", "5", "Backspace", "c"):
        page.keyboard.press(key)
    page.keyboard.type("\n1 nice été")
    expect(page.locator("#saved")).to_have_text("Saved")
    assert [(row["scores"], row["comment"]) for row in exported(client)] == [({"fit": 5}, "\n1 nice été"), ({}, "")]

    page.keyboard.press("Escape")
    page.keyboard.press("ArrowRight")
    page.wait_for_url(address + second)
    score_and_go_on(page, 1, 2)
    assert page.url == address + first
    expect(page.get_by_label("Comment")).to_have_value("\n1 nice été")
    score_and_go_on(page, 3)
    assert scores(client) == [{"fit": 5, "craft": 3}, {"fit": 1, "craft": 2}]


def test_a_score_that_was_not_saved_keeps_the_page(page, complaints, address, client, logs):
    page.goto(here := address + add(stored_run(logs), "plan.1"))
    page.route(here, lambda route: route.abort())
    for key in ("4", "4", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#saved")).to_contain_text("Not saved")
    assert (page.url, scores(client)) == (here, [{}])

    page.unroute(here)
    score_and_go_on(page)

    assert scores(client) == [{"fit": 4, "craft": 4}]
    assert all("ERR_FAILED" in complaint for complaint in complaints)
    complaints.clear()


def test_scores_outlive_a_redo_and_are_looked_at_again(page, address, client, logs):
    run = stored_run(logs)
    score(client, add(run, "plan.1"), fit=5, craft=5)
    redone = add(run, "plan.2", children=(Child(name="refine", title="Refine", status="broken"),))
    assert score(client, redone, fit=2, craft=3) == {"unreviewed": 0}

    add(run, "plan.2", take=2)

    assert [(row["scores"]["fit"], row["scored_take"], row["take"]) for row in exported(client)] == [
        (5, 1, 1),
        (2, 1, 2),
    ]
    assert "redone" in score(client, redone, take=1, fit=1, status=409)["error"]
    page.goto(f"{address}/review")
    expect(page.locator("#stale")).to_be_visible()
    score_and_go_on(page)
    expect(page.get_by_role("heading", name="All reviewed")).to_be_visible()
    assert scores(client)[1] == {"fit": 2, "craft": 3}


def test_scores_outlive_a_restart_and_a_kill_in_mid_line(client, new_app, logs):
    run = stored_run(logs)
    first, second = add(run, "plan.1"), add(run, "plan.2")
    score(client, first, fit=5, craft=1)
    with (run.path / "scores.jsonl").open("ab") as file:
        file.write(b'{"schema":1,"attem')

    other = new_app().test_client()
    assert scores(other) == [{"fit": 5, "craft": 1}, {}]
    score(other, second, fit=2)
    score(client, first, fit=4, craft=1)

    assert scores(client) == scores(other) == scores(new_app().test_client()) == [{"fit": 4, "craft": 1}, {"fit": 2}]


def test_a_scores_file_that_is_edited_or_deleted_is_read_again(client, logs):
    run = stored_run(logs)
    first, second = add(run, "plan.1"), add(run, "plan.2")
    score(client, first, fit=5)
    file = run.path / "scores.jsonl"

    file.write_bytes(b"\xef\xbb\xbf\r\n" + file.read_bytes().replace(b'"fit":5', b'"fit":3').strip())
    assert scores(client) == [{"fit": 3}, {}]
    score(client, second, fit=1)
    assert scores(client) == [{"fit": 3}, {"fit": 1}]
    file.unlink()
    score(client, second, fit=2)
    assert scores(client) == [{}, {"fit": 2}]


@pytest.mark.parametrize(
    ("status", "given", "code"),
    [
        *(("passed", {"fit": wrong}, 400) for wrong in (0, 6, "", "4.5", "٤")),
        ("passed", {"comment": "x" * 5001}, 400),
        ("passed", {"comment": "x" * 2**21}, 413),
        ("broken", {"fit": 3}, 409),
        ("skipped", {"fit": 3}, 409),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_score_is_refused(client, logs, status, given, code):
    assert score(client, add(stored_run(logs), "plan.1", status), status=code, **given)["error"]
    assert scores(client) == [{}]


def test_next_goes_through_the_runs_and_back_to_what_was_passed_by(client, logs):
    older, other, newer = stored_run(logs), stored_run(logs, folder="/packs/other"), stored_run(logs, "large")
    first = add(older, "plan.1", children=(Child(name="a/b c", title="A", status="failed"),))
    add(older, "plan.2", "broken")
    add(other, "plan.1")
    seen = [first, f"{first}?child=a/b+c", add(newer, "plan.1"), first]

    def after(address):
        path, _, query = address.partition("?")
        return client.get(f"{path}/next?{query}").location

    assert list(map(after, seen[:-1])) == seen[1:]
    assert after(f"{seen[1]}&where=model=small").partition("?")[0] == first


def test_moving_on_reads_no_other_attempt(client, logs, monkeypatch):
    run = stored_run(logs)
    first, second = add(run, "plan.1"), add(run, "plan.2")
    client.get(first)
    monkeypatch.delattr(RunFolder, "attempts")

    score(client, first, fit=3, craft=3)
    answer = client.get(f"{first}/next", follow_redirects=True)

    assert (answer.status_code, answer.request.path) == (200, second)


@pytest.mark.parametrize("answer", ['=HYPERLINK("x")', "+1", "-1+1", "@SUM(1)", " \t=1", "\n=1", "＝1"])
def test_an_answer_like_a_formula_stays_text_in_the_csv(client, logs, answer):
    evidence = Evidence(texts=(Text(name="Answer", text=answer), Text(name="Other", text='été, "a"\nb = c')))
    address = add(stored_run(logs, answer), "plan.1", evidence=evidence, reason=answer, record={"prompt": answer})
    score(client, address, fit=4, comment=answer)

    [row] = csv.DictReader(io.StringIO(client.get("/scores.csv").data.decode("utf-8-sig"), newline=""))

    columns = ("text:Answer", "label", "setting:model", "reason", "prompt", "comment")
    assert [row[name] for name in columns] == [f"'{answer}"] * len(columns)
    assert (row["run"][:8], row["score:fit"], row["text:Other"]) == ("20260102", "4", 'été, "a"\nb = c')
    assert exported(client)[0]["texts"]["Answer"] == answer


def test_a_key_after_enter_does_not_change_the_attempt_that_was_left(page, address, client, logs):
    run = stored_run(logs)
    first, _ = add(run, "plan.1"), add(run, "plan.2")
    page.goto(address + first)

    with page.expect_navigation():
        page.evaluate(
            "keys => keys.forEach(key => document.body.dispatchEvent(new KeyboardEvent('keydown', "
            "{key, bubbles: true})))",
            ["2", "1", "Enter", "3"],
        )

    assert exported(client)[0]["scores"] == {"fit": 2, "craft": 1}
