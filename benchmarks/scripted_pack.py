"""What the benchmark adds to the light nodes: five routes, and a script that works on every node."""

from pathlib import Path

_ROUTES = """
from aiohttp import web
from server import PromptServer

async def preset(request):
    return web.json_response({"name": request.query.get("name", ""), "known": request.query.get("kind") == "light"})

for number in range(5):
    PromptServer.instance.routes.get(f"/light/presets-{number}")(preset)
WEB_DIRECTORY = "web"
"""
_SCRIPT = """
import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "light.reset",
  nodeCreated(node) {
    if (node.comfyClass?.startsWith("Light")) node.addWidget("button", "Reset", null, () => {}, { serialize: false });
  },
});
"""


def light_pack(folder: Path, nodes: int, scripted: bool) -> Path:
    pack = folder / f"ComfyUI-Light-{nodes}-{scripted}"
    (pack / "web").mkdir(parents=True)
    source = Path(__file__).with_name("light_nodes.py").read_text("utf-8").replace("range(100)", f"range({nodes})")
    (pack / "__init__.py").write_text(source + (_ROUTES if scripted else ""), "utf-8")
    (pack / "requirements.txt").touch()
    if scripted:
        (pack / "web/light.js").write_text(_SCRIPT, "utf-8")
    return pack
