import pytest

from comfy_test.analysis.coverage import measure_coverage
from comfy_test.analysis.hazards import check_hazards
from comfy_test.analysis.housekeeping import check_warnings
from comfy_test.analysis.imports import unguarded_imports
from comfy_test.analysis.source import PackSource
from comfy_test.analysis.syntax import check_syntax

SOURCES = {
    "long sum": "os.system(" + " + ".join(["x"] * 700) + ")",
    "endless sum": "x = " + " + ".join(["a"] * 20_000),
    "deep brackets": "x = " + "[" * 1000 + "]" * 1000,
    "long chain": "open(x" + ".a()" * 400 + ")",
    "many branches": "if a: pass\n" + "elif a: x.cuda()\n" * 300,
    "many lines": "x = open(x).cuda()\n" * 1000,
    "circular names": "a = b\nb = a\nopen(a)\nos.system(b)\na()\nclass C(C): ...",
    "recursion": "def f(p):\n return f(open(p)) + f(p)\nNODE_CLASS_MAPPINGS = f(1)",
    "doubling list": "x = ['a']\n" + "x = x + x\n" * 60 + "for a in x:\n for b in x:\n  y = x + x",
    "doubling text": "x = 'a'\n" + "x = x.replace('a', x + x)\n" * 60,
    "import above the pack": "from ..... import x\nfrom . import *",
}


@pytest.mark.parametrize("name", SOURCES)
def test_no_rule_crashes_or_hangs(tmp_path, name):
    (tmp_path / "__init__.py").write_text(SOURCES[name])
    source = PackSource(tmp_path, ["__init__.py"])
    check_syntax(source)
    unguarded_imports(source)
    measure_coverage(source, [], {})
    assert all(finding.severity != "error" for finding in check_warnings(source) + check_hazards(source))
