from collections.abc import Mapping
from pathlib import Path

import pytest

from comfy_test.analysis.coverage import coverage_findings, measure_coverage
from comfy_test.analysis.source import PackSource
from comfy_test.model.workflow import Workflow


def pack(root: Path, files: Mapping[str, str | bytes]) -> PackSource:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return PackSource(root, files)


def editor(*nodes, subgraphs=()):
    return Workflow(
        name="w", file="w.json", graph={"nodes": list(nodes), "definitions": {"subgraphs": list(subgraphs)}}
    )


def api(kind, **inputs):
    return Workflow(name="a", file="a.json", shape="api", graph={"1": {"class_type": kind, "inputs": inputs}})


def verdict(coverage):
    return [(finding.severity, finding.code) for finding in coverage_findings(coverage)]


M = "NODE_CLASS_MAPPINGS"
CLASSES = "class A:\n NAME = 'A'\nclass B: ...\n"
V3 = """
class Base:
    @classmethod
    def define_schema(cls):
        return io.Schema(node_id=cls.__name__)
class A(Base): ...
class B(Base): ...
class Extension(ComfyExtension):
    async def get_node_list(self):
        return [A, B]
async def comfy_entrypoint():
    return Extension()
"""


@pytest.mark.parametrize(
    "code",
    [
        f"{M} = {{'A': A, 'B': B}}",
        f"{M}: dict = dict(A=A)\n{M}['B'] = B",
        f"{M} = {{A.NAME: A}}\n{M}.update({{'B': B}})",
        f"{M} = {{cls.__name__: cls for cls in [A, B]}}",
        f"{M} = {{}}\nfor cls in (A, B):\n {M}[cls.__name__] = cls",
        f"from .other import {M} as theirs\n{M} = {{**theirs, 'A': A}}",
        f"from . import other\n{M} = other.{M} | {{'A': A}}",
        f"from .other import *\n{M} |= {{'A': A}}",
        f"try:\n {M} = {{'A': A, 'B': B}}\nexcept ImportError:\n {M} = {{}}",
        f"if x:\n {M} = {{'A': A}}\nelse:\n {M} = {{'B': B}}",
        f"def make(t):\n return {{k: v for k, v in t.items()}}, 0\n{M}, _ = make({{'A': A, 'B': B}})",
        f"{M} = {{'A': A}}\ndef add(name):\n def f(c):\n  {M}[name] = c\n return f\n@add('B')\nclass C: ...",
        f"def name(n):\n return '{{}}'.format(n).upper()\n{M} = {{name('a'): A, f'{{B.__name__}}': B}}",
        V3,
    ],
)
def test_ids_that_the_source_shows(tmp_path, code):
    files = {"__init__.py": CLASSES + code, "other.py": f"{M} = {{'B': 1}}", "unused.py": f"{M} = {{'C': 1}}"}
    coverage = measure_coverage(pack(tmp_path, files), [], {})
    assert (coverage.untested, coverage.warnings) == (["A", "B"], [])


@pytest.mark.parametrize(
    "code",
    [
        f"{M} = {{'A': 1, compute(): 2}}",
        f"{M} = {{'A': 1, **compute()}}",
        "from .lib.nodes import *\nfrom . import other",
        f"{M} = {{'A': 1}}\nwhile more():\n {M}[name] = 2",
        f"{M} = {{'A': 1}}\ndef f():\n global {M}\n {M} = more()\nf()",
        f"{M} = {{}}\nfor name in os.listdir(d):\n {M}.update(importlib.import_module(name).{M})",
    ],
)
def test_computed_ids_never_pass_in_silence(tmp_path, code):
    source = pack(tmp_path, {"__init__.py": code, "other.py": f"{M} = {{'A': 1}}"})
    coverage = measure_coverage(source, [api("A")], {})
    assert coverage.tested == ["A"]
    assert verdict(coverage) == [("warning", "node-not-covered")]
    assert verdict(measure_coverage(source, [api("A")], {}, registered=["A"])) == []


def test_no_nodes(tmp_path):
    source = pack(tmp_path, {"__init__.py": f"{V3}\n{M} = {{}}"})
    assert verdict(measure_coverage(source, [], {})) == [("error", "no-nodes")]


@pytest.mark.parametrize(
    ("workflow", "is_used"),
    [
        (api("A"), True),
        (editor({"type": "A"}), True),
        (editor({"type": "A", "mode": 2}, {"type": "A", "mode": 4}), False),
        (editor({"type": "s"}, subgraphs=[{"id": "s", "nodes": [{"type": "A"}, {"type": "s"}]}]), True),
        (editor({"type": "s", "mode": 4}, subgraphs=[{"id": "s", "nodes": [{"type": "A"}]}]), False),
        (editor(subgraphs=[{"id": "s", "nodes": [{"type": "A"}]}]), False),
        (Workflow(name="w", file="w.json", problem="not JSON"), False),
    ],
)
def test_uses(tmp_path, workflow, is_used):
    coverage = measure_coverage(pack(tmp_path, {}), [workflow], {}, registered=["A"])
    assert verdict(coverage) == ([] if is_used else [("error", "node-not-covered")])


@pytest.mark.parametrize(
    ("workflow", "is_used"),
    [
        (api("A", mode="x"), True),
        (api("A", other="x"), False),
        (editor({"type": "A", "widgets_values": {"mode": "x"}}), True),
        (editor({"type": "A", "widgets_values": {"other": "x"}}), False),
        (editor({"type": "A", "widgets_values": [1, None, "x"]}), True),
        (editor({"type": "A", "widgets_values": ["x"], "inputs": [{"name": "mode", "link": 3}]}), False),
    ],
)
def test_declared_inputs(tmp_path, workflow, is_used):
    coverage = measure_coverage(pack(tmp_path, {}), [workflow], {"A": {"mode": ["x"]}}, registered=["A"])
    assert verdict(coverage) == ([] if is_used else [("error", "input-not-covered")])


def test_the_json_of_a_pack_with_backends(tmp_path):
    code = f"class A:\n BACKEND_MAP = {{'b': 'B', 'c': 'C'}}\n{M} = {{'A': A, 'B': 1, 'C': 2}}"
    workflows = [api("A", backend="b"), editor({"type": "KSampler"})]
    coverage = measure_coverage(pack(tmp_path, {"__init__.py": code}), workflows, {"A": {"backend": ["b", "c"]}})
    assert coverage.model_dump() == {
        "workflow_count": 2,
        "registered_count": 3,
        "tested_count": 2,
        "untested_count": 1,
        "coverage_pct": 66.7,
        "tested": ["A", "B"],
        "untested": ["C"],
        "external": ["KSampler"],
        "warnings": [],
        "used": {"A": ["a.json"], "KSampler": ["w.json"]},
        "dispatched": {"B": ["a.json"]},
        "input_declared": {"A": {"backend": ["b", "c"]}},
        "input_hits": {"A": {"backend": {"b": ["a.json"]}}},
        "untested_input_values": [{"node": "A", "input": "backend", "missing": ["c"]}],
    }
