"""Runs written straight to disk, with figures that a test chooses."""

from itertools import count

from comfy_test.scenarios.model.pack import Catalogue, Pack
from comfy_test.scenarios.model.run import Attempt, Evidence, Progress, RaisedFlag, Record, Run
from comfy_test.scenarios.store.runs import RunFolder

RUBRIC = {"fit": {"title": "Fit"}, "craft": {"title": "Craft"}}
LOOP = RaisedFlag(name="loop", kind="finding", detail="It went round.")
_serial = count(1)


def stored_run(logs, label="small", rubric=RUBRIC, title="Tiny", folder="/packs/tiny", settings=None, **fields):
    made = RunFolder(logs / "scenarios" / f"20260102-030405-{next(_serial):06}-tiny")
    catalogue = Catalogue(folder=folder, pack=Pack.model_validate({"title": title, "rubric": rubric}), tests=())
    usual = {"created": "2026-01-02T03:04:05+00:00", "site": "lane", "browser": "chromium", "catalogue": catalogue}
    made.save_run(Run(id=made.id, label=label, settings={"model": label, **(settings or {})}, **usual | fields))
    made.save_progress(Progress(state="finished"))
    return made


def add(run, key, status="passed", evidence=None, record=None, **fields):
    """Returns the address of its review."""
    test, _, number = key.rpartition(".")
    usual = {"title": test.capitalize(), "section": "Create", "started": "2026-01-02T03:04:05+00:00", "seconds": 9}
    attempt = Attempt(key=key, test=test, number=int(number), status=status, **usual | fields)
    run.add(Record(attempt=attempt, evidence=evidence or Evidence(), **(record or {})))
    return f"/runs/{run.id}/attempts/{key}"


def put(run, key, path, content):
    """Returns its address."""
    (file := run.files_of(key, 1) / path).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return f"/runs/{run.id}/files/{key}/1/{path}"


def score(client, address, take=1, comment="", status=200, **scores):
    form = {"take": take, "comment": comment, **{f"score.{name}": value for name, value in scores.items()}}
    answer = client.post(address, data=form, headers={"Accept": "application/json"})
    assert answer.status_code == status, answer.text
    return answer.json


def exported(client, query=""):
    return client.get(f"/scores.json{query}").json["attempts"]
