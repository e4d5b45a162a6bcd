"""What a pack does to the process, and hides from the user, while ComfyUI imports it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from comfy_test.analysis.program.calls import calls_of
from comfy_test.analysis.program.guards import BROAD, caught_by, is_caught, is_conditional
from comfy_test.analysis.program.index import Site, last_name
from comfy_test.analysis.program.pack import ENTRY, Program, writes_the_mappings
from comfy_test.analysis.program.pip import pip_calls
from comfy_test.analysis.rule import Hit, Rule, hit

_DOWNLOADS = frozenset(
    {f"{client}.{verb}" for client in ("requests", "httpx") for verb in ("get", "post", "head", "request")}
    | {"urllib.request.urlopen", "urllib.request.urlretrieve", "wget.download", "gdown.download", "nltk.download"}
    | {"huggingface_hub.hf_hub_download", "huggingface_hub.snapshot_download", "git.Repo.clone_from"}
    | {"torch.hub.load", "torch.hub.download_url_to_file", "torch.hub.load_state_dict_from_url"}
    | {"torchvision.datasets.utils.download_url"}
)
_GLOBAL_SETTERS = frozenset(
    {f"{table}.{verb}" for table in ("os.environ", "sys.modules") for verb in ("update", "setdefault", "pop")}
    | {"os.putenv", "os.chdir", "logging.basicConfig", "logging.disable", "logging.root.setLevel"}
    | {"warnings.filterwarnings", "warnings.simplefilter", "random.seed", "numpy.random.seed", "torch.manual_seed"}
    | {"torch.set_default_dtype", "torch.set_default_device", "torch.set_float32_matmul_precision"}
)


def _import_network(program: Program) -> Iterator[Hit]:
    downloads = [(call, f"calls `{name}`") for call, name in program.calls() if name in _DOWNLOADS]
    installs = [(pip.site, "runs pip") for pip in pip_calls(program, program.loaded) if pip.installs]
    for call, what in downloads + installs:
        if calls_of(program).runs_on_import(call):
            is_optional = call.in_function or is_conditional(call) or is_caught(call, ("OSError", "RequestException"))
            yield hit(call, f"{what} on import", sure=not is_optional)


def _swallowed_registration(program: Program) -> Iterator[Hit]:
    for site in program.sites(ast.Try):
        silent = [handler for handler in site.node.handlers if caught_by(handler) & BROAD and _is_silent(handler)]
        if not silent:
            continue
        nodes = [node for statement in site.node.body for node in ast.walk(statement)]
        registers = any(map(writes_the_mappings, nodes)) and calls_of(program).runs_on_import(site)
        imports_own = site.file.path == ENTRY and any(isinstance(node, ast.ImportFrom) and node.level for node in nodes)
        if registers or imports_own:
            yield hit(Site(site.file, silent[0]), "hides every exception from loading nodes", sure=registers)


def _is_silent(handler: ast.ExceptHandler) -> bool:
    return not any(
        isinstance(node, ast.Raise | ast.Call) or (isinstance(node, ast.Name) and node.id == handler.name)
        for statement in handler.body
        for node in ast.walk(statement)
    )


def _import_global_mutation(program: Program) -> Iterator[Hit]:
    for site, what in _global_changes(program):
        if calls_of(program).runs_on_import(site) and not _is_temporary(site):
            yield hit(site, f"{what} on import")


def _global_changes(program: Program) -> Iterator[tuple[Site[ast.AST], str]]:
    yield from ((call, f"calls `{name}`") for call, name in program.calls() if name in _GLOBAL_SETTERS)
    for site in program.sites(ast.Assign):
        for target in site.node.targets:
            name = site.file.dotted(target.value) if isinstance(target, ast.Subscript | ast.Attribute) else ""
            if name in ("os.environ", "sys.modules") or name.startswith("torch.backends"):
                yield site, f"changes `{name}`"


def _is_temporary(site: Site[ast.AST]) -> bool:
    contexts = (item.context_expr for node, _ in site.enclosing() if isinstance(node, ast.With) for item in node.items)
    return any(isinstance(context, ast.Call) and last_name(context.func) == "catch_warnings" for context in contexts)


RULES = (
    Rule(
        "import-network",
        "warning",
        _import_network,
        "That slows ComfyUI's start, and can fail or hang offline.",
        "Download when the node first runs, and leave packages to requirements.txt.",
    ),
    Rule(
        "swallowed-registration",
        "warning",
        _swallowed_registration,
        "If one is raised, nodes go missing and the log doesn't say why.",
        "Let it propagate, or log it with its traceback.",
    ),
    Rule(
        "import-global-mutation",
        "note",
        _import_global_mutation,
        "ComfyUI and every other pack share that state.",
        "Make the change where it is needed, and undo it afterwards.",
    ),
)
