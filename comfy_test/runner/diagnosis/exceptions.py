"""Works out the likely cause of an exception, and the fix for it."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from comfy_test.analysis.dependencies import project_dependencies
from comfy_test.analysis.distributions import DISTRIBUTIONS, distribution_of, pack_key
from comfy_test.model.codes import Code
from comfy_test.runner.diagnosis.simulation import (
    USE_A_REAL_GPU,
    is_in_triton,
    rule_broken_on_a_gpu,
    unsimulated_feature,
)
from comfy_test.runner.diagnosis.windows import windows_cause
from comfy_test.runner.observations import Inputs, Raised
from comfy_test.runner.process.windows_paths import local, spellings
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence

Cause = tuple[Code, str]
"""The cause of an exception, as a finding's code and its hint."""

_NO_MODULE = re.compile(r"No module named '([^']+)'")
_IN_A_PACKAGE = re.compile(r"site-packages[/\\](\w+)")
_NO_NAME = re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<module>[^']+)'")
_NO_ATTRIBUTE = re.compile(r"module '(?P<module>[^']+)' has no attribute '(?P<name>\w+)'")
_NO_MEMBER = re.compile(
    r"(?P<function_of>[\w.]+)\.\w+\(\) got an unexpected keyword argument '(?P<argument>\w+)'"
    r"|type object '(?P<owner>\w+)' has no attribute '(?P<member>\w+)'"
)
_VERSION_HINT = (
    "If ComfyUI removed it, use its replacement. If it is newer, state which ComfyUI the pack needs, or support both."
)
_NO_FILE = re.compile(r"(?:No such file or directory|\[WinError [23]\][^:]*): ['\"]([^'\"]+)['\"]")
_NO_LIBRARY = re.compile(
    r"(\S+\.so[\d.]*): cannot open shared object file"
    # A package that loads its library through ctypes or cffi has its own words for this.
    r"|(?:Unable|failed) to find (\w+ shared library|lib[a-z]\w+(?=\.))|no library called \"(\S+)\""
    r"|^(\w+ (?:shared )?library) not found"
)
_NO_CUDA = re.compile(r"Torch not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs are|on a CUDA device but")
_MOST_OWN_FRAMES = 5
MODEL_SUFFIXES = (".safetensors", ".sft", ".ckpt", ".pt", ".pt2", ".pth", ".bin", ".pkl", ".onnx", ".gguf", ".engine")


def is_model(name: str) -> bool:
    """Return whether a file name has the suffix of a model file."""
    return name.lower().endswith(MODEL_SUFFIXES)


def explained(
    session: Session,
    raised: Raised,
    lead: str,
    otherwise: Cause,
    *,
    node: str | None = None,
    inputs: Inputs | None = None,
) -> Evidence:
    """Return the evidence that an exception stopped something, at the pack's own line and with its known cause.

    The message is `lead` followed by the exception. `otherwise` is the cause to use if no rule matches. Give `inputs`
    if a node raised the exception while it ran.
    """
    code, hint = cause_of(session, raised) or otherwise
    frame = session.innermost(raised.frames)
    # A module may be imported on many lines, and one line may be reached from many nodes.
    module = missing_module(raised) if code == "undeclared-python-dep" else None
    return Evidence(
        "core-call-moved" if inputs is not None and code == "core-import-moved" else code,
        f"{lead}: {session.shorten_paths(str(raised))}",
        hint,
        **session.location(frame),
        node=node,
        detail=stack_text(session, raised, inputs),
        cause=module or (frame and (frame.file, frame.line, raised.type)),
        effect="stopped",
        need=beyond_the_simulation(session, raised),
    )


def stack_text(session: Session, raised: Raised, inputs: Inputs | None = None) -> str:
    """Return a finding's detail: the pack's own frames with their source lines, the inputs, and the whole stack."""
    own = dict.fromkeys(
        frame for each in raised.chain for frame in reversed(each.frames) if session.in_pack(frame.file)
    )
    lines = ["In the pack, innermost first:"] if own else []
    for frame in list(own)[:_MOST_OWN_FRAMES]:
        linecache.checkcache(frame.file)  # Under --watch, the file may have changed.
        source = session.masked(linecache.getline(frame.file, frame.line).strip())[:200]
        lines += [f"  {session.in_pack(frame.file)}:{frame.line}, in {frame.name}", f"    {source}"]
    parts = ["\n".join(lines), inputs_text(inputs), session.shorten_paths(raised.trace)]
    return "\n\n".join(filter(None, parts))


def inputs_text(inputs: Inputs | None) -> str | None:
    """Return the types and shapes of a node's inputs for a finding's detail, or None if they are not known."""
    lines = [f"  {name}: {described or 'an empty list'}" for name, described in (inputs or {}).items()]
    return "\n".join(["The node's inputs:", *lines]) if lines else None


def cause_of(session: Session, raised: Raised) -> Cause | None:
    """Return the cause of an exception or of one that led to it, or None if no rule matches."""
    rules: Iterable[Callable[[Session, Raised], Cause | None]] = (
        windows_cause,
        _path,
        _core,
        _core_class,
        _module,
        _library,
        _cuda,
    )
    found = next(filter(None, (rule(session, raised) for rule in rules)), None)
    return found or (cause_of(session, raised.cause) if raised.cause else None)


def missing_module(raised: Raised) -> str | None:
    """Return the top-level module that an exception, or one that led to it, could not import."""
    return next((m[1].partition(".")[0] for each in raised.chain if (m := _NO_MODULE.search(each.message))), None)


def missing_file(raised: Raised) -> str | None:
    """Return the absent path that an exception names, or None if it names none."""
    if match := _NO_FILE.search(raised.message):
        return local(match[1])
    return next((path for path in raised.absent if path in raised.message), None)


def pack_looked_for(session: Session, raised: Raised) -> str | None:
    """Return the folder of another pack, if the code that failed to import a module has a path into it."""
    packs, paths = session.installed.parent, (Path(os.path.normpath(each)) for each in raised.absent)
    folders = (each.relative_to(packs).parts[0] for each in paths if packs in each.parents and missing_module(raised))
    return next((folder for folder in folders if not (packs / folder).exists()), None)


def _path(session: Session, raised: Raised) -> Cause | None:
    """Explain a file or module of the pack that is not where the code looked for it."""
    pack = session.job.pack
    path = _path_looked_for(session, raised)
    if path is None:
        return None
    if path.is_relative_to(session.installed.parent) and not path.is_relative_to(session.installed):
        folder, *rest = path.relative_to(session.installed.parent).parts or ("",)
        if pack_key(folder) in (pack_key(pack.name), pack_key(pack.folder)) or (
            rest and _find("/".join(rest), pack.files)
        ):
            hint = f"The pack is installed as `{pack.folder}`, not `{folder}`. Find its files from `__file__`."
            return "folder-name-assumed", hint
    if (wanted := session.in_pack(str(path))) is None:
        given = (missing_file(raised) or "/").replace("\\", "/").removeprefix("./")
        shipped = (
            f for f in pack.files if f"{f}/".startswith(f"{given}/") or ("/" in given and f.endswith(f"/{given}"))
        )
        is_a_program = any(frame.name == "_execute_child" for frame in raised.frames) and "/" not in given
        if not is_a_program and (real := next(shipped, None)):
            hint = f"The pack has {real}, but a relative path starts at ComfyUI's folder. Start it from `__file__`."
            return "working-folder-assumed", hint
        return None
    for submodule in pack.submodules:
        if f"{wanted}/".startswith(f"{submodule}/") and not any(session.installed.glob(f"{submodule}/*")):
            if session.job.install_as == "registry":
                hint = (
                    f"The registry's archive leaves the submodule {submodule}/ empty. Add it to [tool.comfy] includes."
                )
                return "submodule-missing", hint
            return "submodule-missing", f"{submodule}/ is empty. Run `git submodule update --init --recursive`."
    if (real := _find(wanted, pack.withheld, str)) is not None:
        return "import-failed", f"{real} is not in the published archive: .comfyignore leaves it out."
    if (real := _find(wanted.replace("\\", "/"), pack.files)) is not None and not real.startswith(wanted):
        if session.target.is_windows:
            return "case-mismatch", f"The file is {real}. Imports are case-sensitive, on Windows too."
        return "case-mismatch", f"The file is {real}. On Linux, paths are case-sensitive and use /, not \\."
    return None


def _path_looked_for(session: Session, raised: Raised) -> Path | None:
    if file := missing_file(raised):
        file = file.replace("\\", "/") if session.target.is_windows else file
        return Path(os.path.normpath(session.target.server_folder / file))
    if match := _NO_NAME.search(raised.message):
        module = f"{match['module']}.{match['name']}"
    elif match := _NO_MODULE.search(raised.message):
        module = match[1]
    else:
        return None
    # A pack's modules are named after its folder's whole path.
    for own in spellings(session.target.inside(session.installed).replace(".", "_x_")):
        if module.startswith(f"{own}."):
            return session.installed.joinpath(*module.removeprefix(f"{own}.").split("."))
    if module.startswith("custom_nodes."):
        return session.installed.parent.joinpath(*module.split(".")[1:])
    return None


def _find(wanted: str, files: Iterable[str], fold: Callable[[str], str] = str.casefold) -> str | None:
    """Return the file among `files` that `wanted` names as a file, a module or a folder."""
    wanted = fold(wanted)
    return next((f for f in files if fold(f) in (wanted, f"{wanted}.py") or fold(f).startswith(f"{wanted}/")), None)


def _core(session: Session, raised: Raised) -> Cause | None:
    """Explain an import or an attribute that ComfyUI doesn't have."""
    comfyui = Path(session.job.places.comfyui)
    if match := _NO_NAME.search(raised.message) or _NO_ATTRIBUTE.search(raised.message):
        module, name = match["module"], match["name"]
    elif (match := _NO_MODULE.search(raised.message)) and "." in match[1]:
        module, _, name = match[1].rpartition(".")
    else:
        return None
    top = module.partition(".")[0]
    if not top.isidentifier() or not ((comfyui / top).is_dir() or (comfyui / f"{top}.py").is_file()):
        return None
    if own := _own_module(session, top):
        hint = f"`{top}` is ComfyUI's module here, not the pack's {own}. Write `from . import {top}`."
        return "sys-path-shadowing", hint
    return "core-import-moved", f"{_tested(session)} has no `{module}.{name}`. {_VERSION_HINT}"


def _core_class(session: Session, raised: Raised) -> Cause | None:
    """Explain an argument or a member that a class of ComfyUI's node API doesn't have."""
    match = _NO_MEMBER.search(raised.message)
    if not match or not raised.frames or not session.in_pack(raised.frames[-1].file):
        return None
    owner = match["function_of"] or match["owner"]
    definition = re.compile(rf"^\s*class {owner.partition('.')[0]}\b", re.MULTILINE)
    api = Path(session.job.places.comfyui, "comfy_api").rglob("*.py")
    if any(definition.search(session.source.text(path)) for path in session.source.scanned) or not any(
        definition.search(file.read_text("utf-8")) for file in api
    ):
        return None
    return (
        "core-import-moved",
        f"In {_tested(session)}, `{owner}` has no `{match['argument'] or match['member']}`. {_VERSION_HINT}",
    )


def _tested(session: Session) -> str:
    file = Path(session.job.places.comfyui, "comfyui_version.py")
    version = re.search(r'"(.+)"', file.read_text("utf-8")) if file.exists() else None
    return f"ComfyUI {version[1]}" if version else "this ComfyUI"


def _module(session: Session, raised: Raised) -> Cause | None:
    match = _NO_MODULE.search(raised.message)
    top = match[1].partition(".")[0] if match else ""
    if not top.isidentifier():
        return None
    # Python names a part of a package only once it has found the package.
    if match and match[1] != top and any(f"/{top}/" in f"/{path}" for path in session.source.scanned):
        return (
            "import-failed",
            f"`{top}` is the pack's own package, and has no such module. Commit the module, or download it on install.",
        )
    if own := top if top == session.job.pack.name else _own_module(session, top):
        return "import-failed", f"{own} is the pack's own, and its folder is not on sys.path. Import it relatively."
    if any(PurePosixPath(path).name == top for path in session.job.pack.submodules):
        return "submodule-missing", f"`{top}` is a git submodule, which the {session.job.install_as} route left empty."
    if match and match[1] != top and session.target.can_import(top):
        return None  # The package is installed but lacks this module, so its version must have changed.
    if top in sys.stdlib_module_names and top not in DISTRIBUTIONS:
        hint = "Import it where it is needed, and catch the ImportError."
        return (
            "import-failed",
            f"`{top}` is a part of Python that many users' builds lack, and pip can't add it. {hint}",
        )
    if other := pack_looked_for(session, raised):
        hint = "Tell users to install it, and import it only where it is needed. To test with it, use [node_packs]."
        return "import-failed", f"The code looks for the pack {other}, which is absent. {hint}"
    if importer := next(filter(None, (_IN_A_PACKAGE.search(frame.file) for frame in raised.frames[-1:])), None):
        hint = f"The package `{importer[1]}` imports it. Install that package with its own requirements"
        return "undeclared-python-dep", f"{hint}, or add the one that provides `{top}` to requirements.txt."
    distribution = distribution_of(match[1] if match else top)
    hint = f"Add `{distribution}` to requirements.txt."
    if canonicalize_name(distribution) in (project_dependencies(session.source) or ()):
        hint += " It is in pyproject.toml, but installers don't read dependencies from there."
    return "undeclared-python-dep", hint


def _own_module(session: Session, name: str) -> str | None:
    return next(
        (path for path in session.source.scanned if f"/{path}".endswith((f"/{name}.py", f"/{name}/__init__.py"))), None
    )


def _library(session: Session, raised: Raised) -> Cause | None:
    if not (match := _NO_LIBRARY.search(raised.message)):
        return None
    hint = f"This lane has no {next(filter(None, match.groups()))}, and nor will many users' machines. "
    if any("/cv2/" in frame.file for frame in raised.frames):
        return "missing-system-lib", hint + "Require opencv-python-headless, which doesn't need it."
    return "missing-system-lib", hint + "Use a wheel that bundles it, or document it and set `debian_packages`."


def beyond_the_simulation(session: Session, raised: Raised) -> str | None:
    """Return a need such as `a real GPU, for Triton` if a limit of the simulated GPU caused the exception."""
    limit = unsimulated_feature(raised)
    if not limit and session.job.simulated_gpu == "lane":
        limit = next(filter(None, map(_driver_needed_by, raised.chain)), None)
    return f"a real GPU, for {limit}" if limit else None


def _driver_needed_by(raised: Raised) -> str | None:
    """Return `Triton` or `the CUDA driver` if the exception came from using one of them without a GPU."""
    if is_in_triton(raised):
        return "Triton"
    return "the CUDA driver" if _NO_CUDA.search(raised.message) else None


def _cuda(session: Session, raised: Raised) -> Cause | None:
    if beyond_the_simulation(session, raised):
        return "cuda-assumed", USE_A_REAL_GPU
    if session.gpu:
        return rule_broken_on_a_gpu(raised)
    if not _NO_CUDA.search(raised.message):
        return None
    return "cuda-assumed", (
        "Use comfy.model_management.get_torch_device(), or list this workflow only under `cuda` in [test.workflows]."
    )
