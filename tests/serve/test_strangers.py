"""Other sites, paths that lead outside, and what the code under test has written."""

import json
import re

import pytest
import requests
from playwright.sync_api import expect
from werkzeug.test import Client
from werkzeug.wrappers import Response

from comfy_test.scenarios.app.guard import BehindToken
from comfy_test.scenarios.model.run import Child, Evidence, File, Progress, RaisedFlag, Step, Text
from tests.serve.person import add_pack, serving
from tests.serve.stored import add, put, score, stored_run

MARKUP = "\"'></textarea></title></option></script><img id=planted src=x><b id=planted>{{ 7 * 7 }}"
# It tries to add a pack, and to read a page.
MEDDLER = """<!doctype html><link rel=icon href="data:,"><body><script>
const body = new URLSearchParams({{folder: {folder}}});
const adding = fetch("{app}/", {{method: "POST", mode: "no-cors", body}}).catch(() => {{}});
adding.then(() => fetch("{app}/")).then(() => "read", () => "kept out").then((word) => (document.title = word));
</script>"""


@pytest.fixture
def trap(tmp_path):
    """A pack that leaves a mark when its code runs."""
    (folder := tmp_path / "trap").mkdir()
    (folder / "scenarios.toml").write_text('title = "Trap"')
    (folder / "test_it.py").write_text(f"open({str(folder / 'sprung')!r}, 'w').close()\ndef test_it(): pass")
    return folder


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.invalid:8190", "Origin": "http://rebound.invalid:8190", "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost.rebound.invalid"},
        {"Host": "127.0.0.1.rebound.invalid"},
        {"Origin": "http://localhost:8188"},
        {"Origin": "https://localhost"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=str,
)
def test_every_route_refuses_another_origin(app, client, trap, headers):
    for rule in app.url_map.iter_rules():
        path = re.sub(r"<[^>]*>", "1", rule.rule)
        for method in rule.methods:
            assert client.open(path, method=method, headers=headers, data={"folder": trap}).status_code == 403, rule
    assert not (trap / "sprung").exists()


def test_another_user_of_the_machine_lacks_the_token(tmp_path, logs, trap):
    with serving(tmp_path, logs) as address, requests.Session() as stranger:
        stranger.trust_env = False
        origin = address.rsplit("/", 2)[0]
        for guess in ("/", "/x/", "/%C3%A9/", "//"):
            assert stranger.post(origin + guess, data={"folder": trap}).status_code == 403
        assert not (trap / "sprung").exists()
        assert stranger.post(address, data={"folder": trap}).url.startswith(address)
    assert (trap / "sprung").exists()


def test_the_address_on_a_browsers_command_line_works_once(app):
    client = Client(guarded := BehindToken(app))

    assert client.get(guarded.single_use_path).location == f"{guarded.path}/"
    assert client.get(guarded.single_use_path).status_code == 403


def test_the_trap_springs_for_the_apps_own_page(client, trap):
    own = {"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}
    assert client.post("/", headers=own, data={"folder": trap}).status_code == 303
    assert (trap / "sprung").exists()


def test_a_page_on_another_port_a_report_and_evidence_can_not_act(
    page, complaints, serve, address, logs, build_lane, trap
):
    meddler = MEDDLER.format(folder=json.dumps(str(trap)), app=address)
    lane, run = build_lane(), stored_run(logs)
    for name in ("index.html", "outputs/swirl/index.html"):
        (lane / name).write_text(meddler)
    add(run, "plan.1")
    report = f"{address}/report/{lane.relative_to(logs)}"

    for acting in (serve(Response(meddler, mimetype="text/html")), f"{report}/index.html"):
        page.goto(acting)
        expect(page).to_have_title("kept out")
    assert page.evaluate("origin") == "null"
    for shown in (f"{report}/outputs/swirl/index.html", address + put(run, "plan.1", "a.HTML", meddler.encode())):
        page.goto(shown)
        expect(page.locator("pre")).to_contain_text("<script>")
    drawing = b'<svg xmlns="http://www.w3.org/2000/svg"><script>document.documentElement.id = "ran"</script></svg>'
    page.goto(address + put(run, "plan.1", "a.svg", drawing))

    assert page.evaluate("[origin, document.documentElement.id]") == ["null", ""]
    assert not (trap / "sprung").exists()
    complaints.clear()


def test_a_lanes_report_works_in_its_sandbox(page, address, build_lane):
    build_lane("failed")
    page.goto(f"{address}/lanes")
    expect(page.locator("tbody")).to_contain_text("no angle")
    page.get_by_role("link", name="ComfyUI-Swatches").click()
    page.get_by_role("link", name="Workflows").click()

    expect(page.locator("#stage video")).to_have_js_property("videoWidth", 320, timeout=60_000)
    expect(page.locator("#stage .terminal").first).to_contain_text("swirl says 1")


def test_a_reports_address_outlives_a_restart_but_not_for_other_sites(client, new_app, logs, build_lane):
    old = client.get(f"/report/{build_lane().relative_to(logs)}/index.html").location
    foreign, restarted = {"Sec-Fetch-Site": "cross-site"}, new_app().test_client()

    assert client.get(old, headers=foreign).status_code == 200
    assert restarted.get(old, headers=foreign).status_code == 403
    assert restarted.get(old, follow_redirects=True).status_code == 200


def test_no_path_leads_outside(client, tmp_path, logs, build_lane):
    lane, run = build_lane(), stored_run(logs)
    add(run, "plan.1")
    inside = put(run, "plan.1", "files/fine.txt", b"fine").removesuffix("/files/fine.txt")
    for folder in (tmp_path, logs, lane / ".source"):
        folder.mkdir(exist_ok=True)
        (folder / "secret.txt").write_text("the secret")
    for folder in (lane, run.files_of("plan.1", 1)):
        (folder / "link.txt").symlink_to(tmp_path / "secret.txt")
        (folder / "linked").symlink_to(tmp_path)
        (folder / "loop").symlink_to("loop")
    run.files_of("plan.1", 2).symlink_to(tmp_path)
    reports = client.get("/report/x").location.removesuffix("/x")
    ways = [f"{up * depth}secret.txt" for up in ("../", "%2e%2e%2f", "..%5c") for depth in range(7)]
    ways += [
        "link.txt",
        "linked/secret.txt",
        ".source/secret.txt",
        f"%2f{tmp_path}/secret.txt",
        "loop",
        "a%00",
        "a" * 999,
    ]
    starts = (inside, f"{inside[:-1]}2", reports, f"{reports}/{lane.relative_to(logs)}", "/static", "/runs", "/packs")

    assert client.get(f"{inside}/files/fine.txt").text == "fine"
    for path in (f"{start}/{way}" for start in starts for way in ways):
        assert client.get(path, follow_redirects=True).status_code == 404, path
    assert client.get(f"{reports}/scenarios/{run.id}/run.json").status_code == 404


def test_what_a_run_wrote_is_not_taken_for_a_pack(client, logs, trap):
    run = stored_run(logs, folder=str(trap))
    add(run, "plan.1")
    for file in trap.iterdir():
        put(run, "plan.1", f"files/{file.name}", file.read_bytes())

    answer = client.post("/", data={"folder": run.files_of("plan.1", 1) / "files"})
    pack = re.search(r"pack=(\w+)", client.get(f"/runs/{run.id}").text)[1]

    assert "output, which the code under test wrote" in answer.text
    assert [client.get(f"/packs/{pack}{tab}").status_code for tab in ("", "/new", "/tasks")] == [404] * 3
    assert not (trap / "sprung").exists()


@pytest.mark.parametrize(
    "typed", ["", "nowhere", "~no-such-user/x", "a\0b", "x" * 5000], ids=lambda typed: ascii(typed[:9])
)
def test_a_folder_that_is_no_pack_gets_a_message(client, typed):
    answer = client.post("/", data={"folder": typed})
    assert (answer.status_code, 'role="alert"' in answer.text) == (400, True)


def test_markup_stays_text_on_each_page(page, address, client, tmp_path, logs, build_lane):
    quoted = json.dumps(MARKUP)
    (folder := tmp_path / "<b id=planted>").mkdir()
    described = f"title = {quoted}, help = {quoted}"
    (folder / "scenarios.toml").write_text(
        f"title = {quoted}\nsettings.model = {{ type = 'text', default = {quoted}, {described} }}\n"
        f"settings.tone = {{ type = 'choice', choices = [{quoted}] }}\n"
        f"rubric.fit = {{ {described} }}\ntasks.t = {{ run = 'a:b', {described} }}"
    )
    (folder / "a.py").write_text("def b(site): pass")
    metadata = ", ".join(f"{name}={quoted}" for name in ("title", "section", "prompt", "tags"))
    (folder / "test_it.py").write_text(f"import pytest\n@pytest.mark.scenario({metadata})\ndef test_it(): pass")
    rubric = {"fit": {"title": MARKUP, "help": MARKUP}}
    run = stored_run(logs, MARKUP, rubric, MARKUP, str(folder), facts={MARKUP: MARKUP})
    run.save_progress(Progress(state="stopped", reason=MARKUP, pack_error=MARKUP, notes=(MARKUP,)))
    evidence = Evidence(
        texts=(Text(name=MARKUP, text=MARKUP),),
        files=(File(name=MARKUP, path=MARKUP),),
        steps=(Step(seconds=1, text=MARKUP),),
        notes=(MARKUP,),
        trace=MARKUP,
    )
    flags = (RaisedFlag(name=MARKUP, kind="finding", detail=MARKUP),)
    told = {"title": MARKUP, "reason": MARKUP, "timers": {MARKUP: 1}, "ai_seconds": 1, "flags": flags}
    children = (Child(name=MARKUP, status="broken", **told),)
    review = add(run, "it.1", "failed", evidence, {"prompt": MARKUP}, section=MARKUP, children=children, **told)
    add(run, "it.2", **told)
    score(client, review, fit=1, comment=MARKUP)
    build_lane(pack=MARKUP)
    add_pack(page, address, folder)
    pack = page.url.removeprefix(address)

    for path in (
        *("/", pack, f"{pack}/tasks", f"{pack}/new?like={run.id}", "/runs", f"/runs/{run.id}", "/review", review),
        *("/dashboard", "/dashboard/failed", "/dashboard/flaky", "/lanes"),
    ):
        assert page.goto(address + path).status == 200, path
        assert MARKUP in page.locator("main").inner_text(), path
        assert page.locator("#planted").count() == 0, path
