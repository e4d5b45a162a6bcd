import json
import unicodedata

import pytest

from comfy_test.comfyui.workflows import nodes_of
from comfy_test.errors import ConfigError
from comfy_test.host.pack import workflow_files
from comfy_test.host.pack.checkout import open_local
from comfy_test.host.pack.workflows import Filters, discover, select
from comfy_test.model.config import WorkflowConfig
from tests.unit.host.samples import SAVED, api, editor, png, write

FLOW = editor("Blur")
FOUR = ("workflows/a.json", "workflows/b.json", "workflows/c.json", "workflows/tests/d.json")


def source_of(root):
    return open_local(root).source


def found_in(root, files):
    return discover(source_of(write(root, files)))


def chosen(root, paths=FOUR, backend="cpu", filters=None, **table):
    source = source_of(write(root, dict.fromkeys(paths, FLOW)))
    return select(source, discover(source).workflows, WorkflowConfig(**table), backend, filters or Filters())


def running(workflows):
    return "".join(workflow.name for workflow in workflows if not workflow.excluded)


def test_template_folders_come_first_then_their_tests_then_the_rest(root):
    paths = [
        "example_workflows/z.json",
        "example/y.json",
        "Examples/x.JSON",
        "workflow/w.json",
        "workflows/v.json",
        "example_workflows/tests/u.json",
        "workflows/tests/t.json",
        "docs/s.json",
        "workflows/deep/r.json",
    ]
    found = found_in(root, {"a.png": png(workflow=editor("Other")), **dict.fromkeys(paths, FLOW)})
    assert [workflow.file for workflow in found.workflows] == [*paths, "a.png"]


@pytest.mark.parametrize("saved", [*SAVED.values(), lambda text: text.encode("utf-16")], ids=[*SAVED, "utf-16"])
@pytest.mark.parametrize("path", ["workflows/мой поток.json", "my docs/流程.json"])
def test_however_it_was_saved(root, saved, path):
    [workflow] = found_in(root, {path: saved(editor("Flou é"))}).workflows
    assert (workflow.file, workflow.problem, workflow.graph) == (path, None, json.loads(editor("Flou é")))


@pytest.mark.parametrize(
    ("text", "shape"), [(FLOW, "editor"), (api("Blur"), "api"), (f'{{"prompt": {api("Blur")}}}', "api")]
)
def test_the_three_shapes(root, text, shape):
    [workflow] = found_in(root, {"workflows/a.json": text}).workflows
    assert (workflow.shape, [kind for kind, _ in nodes_of(workflow)]) == (shape, ["Blur"])


def test_json_that_is_no_workflow_is_passed_over(root):
    files = {
        "workflows/settings.json": '{"theme": "dark"}',
        "workflows/._a.json": b"\0\5\26\7",
        "package.json": '{"name": "x", "links": []}',
        "graph.json": '{"nodes": ["a"], "links": []}',
        "tsconfig.json": "// comment\n{}",
        "node_modules/x/a.json": FLOW,
        ".github/a.json": FLOW,
    }
    found = found_in(root, files)
    assert found.workflows == ()
    assert [(note.severity, note.file) for note in found.findings] == [("note", "workflows/settings.json")]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "it is not JSON"),
        (FLOW[:-1] + ",}", "it is not JSON"),
        (f"```json\n{FLOW}\n```", "line 1 column 1"),
        (editor("é").encode("cp1252"), "it is not UTF-8"),
        ("[" * 100_000, "it is nested too deeply"),
    ],
    ids=["empty", "comma", "fence", "cp1252", "nested"],
)
def test_a_broken_template_stays_in_the_run_with_its_problem(root, content, problem):
    [workflow] = found_in(root, {"workflows/a.json": content}).workflows
    assert problem in workflow.problem
    assert not workflow.incidental


def test_a_broken_workflow_elsewhere_is_only_incidental(root):
    [workflow] = found_in(root, {"templates/a.json": '{"1": {"class_type": "A", "inputs": {{ seed }}}}'}).workflows
    assert workflow.incidental


@pytest.mark.parametrize(
    ("path", "is_example"),
    [
        ("a.json", True),
        ("sample_workflows/a.json", True),
        ("wiki/Part 1/a.json", True),
        ("assets/my flow.json", True),
        ("assets/a.json", False),
        ("screenshots/workflow.json", False),
        ("tests/fixtures/a.json", False),
        ("examples/old/a.json", False),
    ],
)
def test_a_workflow_is_an_example_if_its_folder_or_the_readme_says_so(root, path, is_example):
    [workflow] = found_in(root, {path: FLOW, "README.md": "[Try it](assets/my%20flow.json)"}).workflows
    assert workflow.incidental != is_example


def test_an_oversized_file_is_not_read(root, monkeypatch):
    monkeypatch.setattr(workflow_files, "MAX_WORKFLOW_BYTES", 10)
    [workflow] = found_in(root, {"workflows/a.json": FLOW, "data/b.json": FLOW}).workflows
    assert workflow.problem.startswith("it is over")


def test_the_size_limit_can_be_changed(root):
    source = source_of(write(root, {"workflows/a.json": FLOW}))
    assert [discover(source, most).workflows[0].problem is None for most in (len(FLOW), 10)] == [True, False]


def test_pictures(root):
    files = {
        "workflows/a.json": FLOW,
        "docs/a.png": png(workflow=editor("OldBlur")),
        "docs/same.png": png(workflow=FLOW),
        "docs/both.png": png(workflow=editor("锐化"), prompt=api("Sharpen")),
        "docs/prompt.PNG": png(prompt=api("Sharpen")),
        "docs/logo.png": png(),
        "docs/pointer.png": "version https://git-lfs.github.com/spec/v1",
    }
    found = [(w.file, w.shape, w.incidental) for w in found_in(root, files).workflows]
    assert found == [
        ("workflows/a.json", "editor", False),
        ("docs/both.png", "editor", True),
        ("docs/prompt.PNG", "api", True),
    ]


def test_a_picture_that_the_config_names_is_a_promise(root):
    write(root, {"docs/shot.png": png(workflow=FLOW)})
    [workflow] = chosen(root, (), cpu=["shot"])
    assert (workflow.incidental, workflow.excluded) == (False, None)


def test_the_first_template_of_a_name_wins(root):
    found = found_in(root, {"examples/a.json": FLOW, "workflows/a.json": FLOW})
    assert [workflow.file for workflow in found.workflows] == ["examples/a.json"]
    assert "workflows/a.json is skipped: examples/a.json" in found.findings[0].message


def test_names_never_collide_as_files(root):
    long = "x" * 149
    stems = ["workflows/a", "workflows/a_console", "docs/A", "docs/con", "docs/install", "docs/q?", f"docs/{long} y"]
    names = [workflow.name for workflow in chosen(root, [f"{stem}.json" for stem in stems])]
    assert names == ["a", "a_console-2", "A-2", "con-2", "install-2", "q_", f"{long}_"]


@pytest.mark.parametrize(
    ("table", "cpu", "cuda"),
    [
        ({}, "abcd", "abcd"),
        ({"cpu": "all"}, "abcd", ""),
        ({"cuda": ["a"]}, "", "a"),
        ({"cpu": ["a", "d.json"], "gpu": ["b"]}, "ad", "b"),
        ({"cpu": "B", "gpu": "a", "cuda": "c"}, "b", "c"),
        ({"cpu": ["!a", "!d"], "cuda": ["a", "!b"]}, "bc", "acd"),
        ({"cpu": {"exclude": ["a"]}, "cuda": {"exclude": []}}, "bcd", "abcd"),
        ({"cpu": [], "cuda": []}, "", ""),
        ({"cpu": "none", "cuda": "All"}, "", "abcd"),
        ({"cpu": ["./workflows/a.json", "workflows\\tests\\d.json", " "]}, "ad", ""),
        ({"run": "all", "gpu": ["b.json"]}, "acd", "b"),
        ({"run": ["a", "b"]}, "ab", "ab"),
        ({"files": ["workflows/a.json"]}, "abcd", "abcd"),
    ],
)
def test_selections(root, table, cpu, cuda):
    assert running(chosen(root, **table)) == cpu
    assert running(chosen(root, backend="cuda", **table)) == cuda


def test_those_left_out_stay_in_the_set_and_say_why(root):
    reasons = [workflow.excluded for workflow in chosen(root, cpu=["a", "b"], filters=Filters(only=("b.json",)))]
    assert reasons == ["--workflow names another", None, "--workflow names another", "--workflow names another"]
    only_a = chosen(root, cpu=["a"], filters=Filters(only=("c",)))
    assert (running(only_a), only_a[2].excluded) == ("", "not in the config's list for cpu lanes")


def test_run_replaces_the_set(root):
    files = [*FOUR, "tests/workflows/a.json"]
    assert [w.file for w in chosen(root, files, run=["tests/workflows/a.json"])] == ["tests/workflows/a.json"]


@pytest.mark.parametrize("table", [{"files": ["flows/b.json"]}, {"file": "flows/b.json"}])
def test_files_serve_when_the_template_folders_are_empty(root, table):
    assert [workflow.file for workflow in chosen(root, ["flows/a.json", "flows/b.json"], **table)] == ["flows/b.json"]


@pytest.mark.parametrize(
    ("name", "file"),
    [("a", "workflows/tests/a.json"), ("a.json", "workflows/tests/a.json"), ("tests/a.json", "tests/a.json")],
)
def test_a_name_means_the_template_and_a_path_means_that_file(root, name, file):
    workflows = chosen(root, ["a.json", "tests/a.json", "workflows/tests/a.json"], cpu=[name])
    assert [workflow.file for workflow in workflows if not workflow.excluded] == [file]


def test_a_name_matches_however_its_accents_are_stored(root):
    stored = unicodedata.normalize("NFD", "café")
    assert running(chosen(root, [f"workflows/{stored}.json"], cpu=["café"])) == stored


def test_the_users_or_the_developers_workflows_can_be_left_out(root):
    assert [workflow.name for workflow in chosen(root, filters=Filters(developer=False))] == ["a", "b", "c"]
    assert [workflow.name for workflow in chosen(root, filters=Filters(consumer=False))] == ["d"]


@pytest.mark.parametrize("table", [{"cpu": ["upscal"]}, {"cpu": ["!upscal"]}, {"gpu": "upscal"}, {"run": ["upscal"]}])
def test_a_misspelt_name_is_refused_in_any_list(root, table):
    with pytest.raises(ConfigError, match=r"Unknown workflow 'upscal'\. Did you mean 'upscale'\?"):
        chosen(root, ["workflows/upscale.json"], **table)


def test_a_named_file_must_be_a_workflow(root):
    write(root, {"package.json": "{}"})
    with pytest.raises(ConfigError, match=r"names package\.json, which is not a workflow"):
        chosen(root, cpu=["package.json"])


@pytest.mark.parametrize(
    ("only", "running"), [(("a", "c"), ["a", "c"]), (("[AB]",), ["a", "b"]), (("*/a.*", "b"), ["a", "b"])]
)
def test_several_names_and_globs_choose_the_workflows(root, only, running):
    assert [each.name for each in chosen(root, filters=Filters(only=only)) if not each.excluded] == running


def test_a_glob_that_matches_nothing_is_refused(root):
    with pytest.raises(ConfigError, match="Unknown workflow 'z\\*'"):
        chosen(root, filters=Filters(only=("z*",)))
