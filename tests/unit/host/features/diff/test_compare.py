from dataclasses import replace

import pytest

from comfy_test.host.features.diff.compare import compare
from comfy_test.model.lock import Lock
from tests.unit.host.features.diff.runs import BAD, GOOD, error, pack, run, stopped


def images(lane="one", **inputs):
    inputs = {"architecture": "amd64", "python": "3.13", "torch": "2.11.0", "torch_build": "cpu", **inputs}
    return {"lane": {"tag": "t", "id": lane, "recipe": "r"}, "inputs": inputs}


def from_git(commit):
    return {"x": {"version": "1", "source": "direct", "direct": {"url": "https://u:pw@host/x", "commit": commit}}}


@pytest.mark.parametrize(
    ("field", "old", "new", "expected"),
    [
        ("python", "3.12.1", "3.13.5", ("python", "Python")),
        ("images", images(), images("two"), ("image", "lane")),
        ("images", images(), images(debian_packages=["ffmpeg"]), ("image", "debian_packages")),
        ("pack", pack(commit=GOOD), pack(commit=BAD), ("pack", "Pack")),
        ("peers", {}, {"Peer": pack()}, ("peer", "Peer")),
        ("settings", {"config": {"res": 1}}, {"config": {"res": 2}}, ("setting", "config.res")),
        ("settings", {}, {"env": {"A": ""}}, ("setting", "env.A")),
        ("settings", {}, {"workflows": {"blur": "g2"}}, ("graph", "blur")),
        ("seeds", {"blur": {"3.seed": 1}}, {"blur": {"3.seed": 2}}, ("seed", "blur/3.seed")),
        ("models", {"vae/a.pt": "1"}, {"vae/a.pt": "2"}, ("model", "vae/a.pt")),
        ("gpu", {"name": "G", "driver": "1"}, {"name": "G", "driver": "2"}, ("hardware", "driver")),
        ("packages", from_git(GOOD), from_git(BAD), ("package", "x")),
        ("brought", {"x": "1"}, {}, ("package", "x")),
    ],
)
def test_each_input_is_compared(field, old, new, expected):
    diff = compare(run(**{field: old}), run(**{field: new}))
    assert [(cause.kind, cause.name) for cause in diff.causes] == [expected]
    assert not diff.identical
    assert "pw@" not in diff.model_dump_json()


def cut_short():
    bare = Lock(tool_version="1.0.0", run_id="r2", timestamp="t", lane="linux-cpu", verdict="broken")
    yield replace(run(), lock=bare, results=None)
    for each in (
        stopped("install", error("No.", level="install"), brought={}),
        stopped("registration", error(level="registration")),
    ):
        yield from (each, replace(each, results=None))


@pytest.mark.parametrize("short", list(cut_short()))
def test_what_a_run_did_not_reach_is_neither_removed_nor_added(short):
    whole = run(brought={"tintlib": "1.4.0"}, seeds={"blur": {"3.seed": 1}}, models={"vae/a.pt": "1"})
    for diff in (compare(whole, short), compare(short, whole)):
        assert (diff.causes, diff.breaking, diff.outputs, diff.times) == ((), (), (), ())
        assert diff.not_compared
        assert not diff.identical


def test_an_unfinished_install_still_shows_the_images_packages():
    b = stopped("install", error("No.", level="install"), brought={}, image={"numpy": "2.4.0"})
    assert [cause.name for cause in compare(run(brought={"tintlib": "1", "pillow": "9"}), b).causes] == ["numpy"]


def test_findings_are_new_gone_or_of_another_severity():
    a = run(error(code="stays", line=1), error(code="goes"), error(code="grows", severity="warning"))
    b = run(error(code="stays", line=9), error(code="comes"), error(code="grows"))
    assert [(c.change, c.finding.code, c.before, c.after) for c in compare(a, b).findings] == [
        ("severity", "grows", "warning", "error"),
        ("new", "comes", None, "error"),
        ("gone", "goes", "error", None),
    ]


def test_a_finding_with_other_numbers_is_the_same_and_a_second_is_new():
    a, b = run(error("It grew 31.5 MB at 0x7f3a")), run(error("It grew 40 MB at 0x7fff"))
    assert compare(a, b).identical
    assert [c.change for c in compare(a, run(*a.findings, *b.findings)).findings] == ["new"]


def test_a_finding_that_another_version_words_differently_is_the_same():
    old, reworded = run(error("It can go.")), error("Remove the flag.")

    assert compare(old, run(reworded, tool_version="1.1.0")).findings == ()
    assert {each.change for each in compare(old, run(reworded)).findings} == {"new", "gone"}


def test_a_finding_that_was_not_looked_for_is_not_gone():
    a = run(error(workflow="blur"))
    assert [c.change for c in compare(a, stopped("registration", error(code="x", level="registration"))).findings] == [
        "new"
    ]
    assert compare(a, run(flow="skipped")).findings == ()


def test_statuses_and_outputs():
    diff = compare(run(), run(error()))
    assert [(c.name, c.after) for c in (*diff.levels, *diff.workflows)] == [("execution", "failed"), ("blur", "fail")]
    outputs = compare(run(), run(outputs={"blur": {"2-1": "d", "2-2": "e"}})).outputs
    assert [(c.name, c.after) for c in outputs] == [("blur/2-1", "d"), ("blur/2-2", "e")]


@pytest.mark.parametrize(("old", "new", "matters"), [(0.1, 3, False), (100, 120, False), (4, 9, True), (60, 0, True)])
def test_only_a_large_change_of_time_matters(old, new, matters):
    assert bool(compare(run(seconds=old), run(seconds=new)).times) == matters


def test_a_run_on_stand_ins_is_not_compared_with_one_on_real_models():
    stand_ins = {"blur": {"models": [{"path": "vae/a.pt", "kind": "SD VAE"}]}}
    noise = run(stand_ins=stand_ins, outputs={"blur": {"2-1": "d" * 64}})

    diff = compare(run(seconds=60), noise)

    assert (diff.outputs, diff.times, diff.identical) == ((), (), False)
    assert [(cause.name, cause.after) for cause in diff.causes] == [("stand-ins of blur", "vae/a.pt as SD VAE")]
    assert "outputs are not compared for blur" in diff.not_compared[0]
    assert [change.name for change in compare(run(stand_ins=stand_ins), noise).outputs] == ["blur/2-1"]
    assert compare(run(error(code="golden-differs", workflow="blur")), noise).findings == ()
