from collections.abc import Mapping
from pathlib import Path

import pytest

from comfy_test.analysis.hazards import RULES, check_hazards
from comfy_test.analysis.source import PackSource


def pack(root: Path, files: Mapping[str, str | bytes]) -> PackSource:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return PackSource(root, files)


def node(body, kind="LATENT"):
    inputs = f"def INPUT_TYPES(cls):\n  return {{'required': {{'x': ('{kind}',)}}}}"
    return f"class N:\n FUNCTION = 'go'\n {inputs}\n def go(self, x):\n  {body}"


V3 = "class N:\n def define_schema(cls):\n  return io.Schema(inputs=[io.Model.Input('x')])\n def execute(cls, x):\n  "
EITHER = "def f():\n d = 'cuda' if torch.cuda.is_available() else 'cpu'\n "

# The code, its severity, a pack that has the hazard, and one that only looks as if it had.
CASES = [
    ("cpu-into-cuda", "warning", EITHER + "torch.cuda.synchronize(d)", EITHER + "d == 'cuda' and torch.cuda.init(d)"),
    (
        "cuda-literal",
        "warning",
        "device = 'cuda'",
        "device = 'cuda'\nif not torch.cuda.is_available():\n device = 'cpu'",
    ),
    ("cuda-literal", "warning", "torch.zeros(1, device='cuda')", "choices = ['cuda', 'cpu']"),
    ("cuda-literal", "warning", "torch.load(p, map_location='cuda')", "x.cuda()\nx.to(device='cuda')"),
    ("input-mutation", "warning", node("x['samples'] = 1"), node("x = x.copy()\n  x['samples'] = 1")),
    ("input-mutation", "warning", node("y = x\n  y['samples'].mul_(2)"), node("x['a'] = 1", "MY_TYPE")),
    ("input-mutation", "warning", node("for c in x:\n   c[1].update(a=1)"), node("for c in x:\n   c.copy().pop()")),
    ("input-mutation", "warning", V3 + "x.add_patches(p)", V3 + "m = x.clone()\n  m.add_patches(p)"),
    (
        "dist-conflict",
        "warning",
        {"requirements.txt": "onnxruntime\nonnxruntime_gpu"},
        {"requirements.txt": "onnxruntime; os_name == 'posix'\nonnxruntime-gpu; os_name == 'nt'"},
    ),
    ("cv2-contrib", "warning", "import cv2", {"__init__.py": "import cv2", "requirements.txt": "opencv-python"}),
    (
        "cv2-contrib",
        "warning",
        {"__init__.py": "from cv2.ximgproc import thinning", "requirements.txt": "opencv-python"},
        {"__init__.py": "import cv2\ncv2.ximgproc.thinning", "requirements.txt": "opencv-contrib-python"},
    ),
    (
        "bare-pip",
        "warning",
        {"install.py": "os.system('pip install x')"},
        {"install.py": "subprocess.run([sys.executable, '-m', 'pip', 'install', 'x'])"},
    ),
]


def check(root, files):
    files = {"__init__.py": files} if isinstance(files, str) else {"__init__.py": "", **files}
    return [(finding.code, finding.severity) for finding in check_hazards(pack(root, files))]


@pytest.mark.parametrize(("code", "severity", "hazard", "look_alike"), CASES)
def test_rules(tmp_path, code, severity, hazard, look_alike):
    assert check(tmp_path / "hazard", hazard) == [(code, severity)]
    assert check(tmp_path / "look-alike", look_alike) == []


def test_every_rule_has_a_case():
    assert {rule.code for rule in RULES} == {case[0] for case in CASES}
