"""Works out from their output why pip or install.py failed."""

from __future__ import annotations

import re

from packaging.utils import canonicalize_name

from comfy_test.analysis.requirements import all_requirements
from comfy_test.analysis.source import PackSource
from comfy_test.errors import BrokenError
from comfy_test.model.finding import InFile, Where
from comfy_test.outage import DISK_FULL, cut_download_line, outage_line
from comfy_test.runner.diagnosis.windows import windows_cause
from comfy_test.runner.observations import TRACEBACK, Raised, raised_in_log
from comfy_test.runner.session import Session
from comfy_test.runner.targets.base import CommandResult
from comfy_test.runner.verdict.evidence import Evidence

_NO_TOOL = re.compile(
    r"(?:command '(?P<a>[^']+)' failed: No such file"
    r"|No such file or directory: '(?P<b>[\w+.-]*(?:gcc|g\+\+|cc|c\+\+|make))'"
    r"|(?P<c>Unknown compiler|CMAKE_CX*_COMPILER|CMake must be installed|can't find Rust compiler|Python\.h: No such"
    r"|Microsoft Visual C\+\+))"
)
_BUILT = re.compile(r"Failed (?:building wheel for|to build) (?!installable wheels)'?([\w.-]+)")
_COLLECTED = re.compile(r"^(?:Collecting|Processing) (?:\S*/)?([A-Za-z0-9][\w.-]*?)(?:[^\w.-]|-\d|$)", re.MULTILINE)
_FROM_LINE = re.compile(r"-r (\S+) \(line (\d+)\)|line (\d+) of (\S+?)\)")
_NOT_FOUND = re.compile(r"No matching distribution found for ([\w.-]+)")
_PIP_GAVE_UP = re.compile(
    r"ERROR: (No matching distribution|Could not (install|open|build)|Failed (building wheel|to build)|Cannot install"
    r"|Invalid requirement|.* is not a (supported wheel|valid)|HTTP error|Directory .* is not installable)"
    r"|error: (subprocess-exited-with-error|metadata-generation-failed)|\s*(error:|\u00d7) No solution found"
)
_CHECK_THE_NETWORK = (
    "Check the network, --package-index (COMFY_TEST_PACKAGE_INDEX), --proxy (COMFY_TEST_PROXY) and --ca-bundle "
    "(COMFY_TEST_CA_BUNDLE). A server at a private address needs --allow-egress."
)


def explain_requirements(session: Session, source: PackSource, outcome: CommandResult) -> Evidence:
    """Return the finding for a failed install of requirements. Raise BrokenError if the machine is at fault."""
    output = outcome.output
    if DISK_FULL in output:
        raise BrokenError("The engine's disk filled up while the pack's requirements were installed. Free some space.")
    # An unreachable extra index in the pack's own file only makes pip warn. A failure of another kind is then the
    # pack's fault.
    lost = "from versions: none" in output or not re.search(
        r"from versions:|ResolutionImpossible|Building wheel", output
    )
    if lost and (outage := outage_line(output)):
        raise BrokenError(f"The pack's requirements can't be downloaded: {outage[:400]}. {_CHECK_THE_NETWORK}")
    if outcome.exit_code is None:
        message = f"The requirements were not installed after {session.job.limits.install_seconds} s."
        hint = "See install.jsonl for what took so long, or raise --limit install."
        return Evidence("requirements-failed", message, hint)
    named = _NOT_FOUND.findall(output) or _BUILT.findall(output) or _COLLECTED.findall(output)
    name = str(named[-1]) if named else None
    where = _line_of(source, name, output)
    if session.target.is_windows and name and (lack := _lack_of_a_wheel(name, outcome)):
        hint = f'Use a package that has one, or make it optional and write `{name}; sys_platform != "win32"`.'
        return Evidence("no-windows-wheel", f"{name} {lack}.", hint, detail=outcome.ending, **where)
    if tool := _NO_TOOL.search(output):
        message = f"{name or 'A requirement'} has to be built from source, and this fails because a tool is missing: "
        message += f"{tool['a'] or tool['b'] or tool['c']}."
        hint = "Most users have no compiler. Require a version or a package that has wheels for this Python."
        return Evidence("needs-compiler", message, hint, detail=outcome.ending, **where)
    if "ERROR: Exception:" in outcome.lines and (raised := _last_exception(outcome.lines)):
        if raised.type == "UnicodeDecodeError" and (file := _not_utf8(source)):
            hint = "Save the file as UTF-8. pip reads any other in the system's encoding, which differs between users."
            return Evidence("requirements-failed", f"{file} is not UTF-8, so pip can't read it.", hint, file=file)
        message = f"pip fails on the requirements: {raised}"
        return Evidence(
            "requirements-failed",
            message,
            "Read pip's traceback in install.jsonl, in the run's folder.",
            detail=outcome.ending,
            **where,
        )
    errors = [line.removeprefix("ERROR: ") for line in outcome.lines if line.startswith("ERROR: ")]
    informative = [
        line for line in errors if not line.startswith(("Ignored the following", "Could not find a version"))
    ]
    cause = next(iter(informative or errors), None) or (f"{name} fails to build" if name else outcome.ending[-300:])
    hint = "Check that line's name and versions, and that they exist for this lane's Python."
    message = f"pip can't install the requirements: {cause[:400]}"
    return Evidence("requirements-failed", message, hint, detail=outcome.ending, **where)


def _not_utf8(source: PackSource) -> str | None:
    for file in dict.fromkeys(["requirements.txt", *(line.file for line in all_requirements(source))]):
        try:
            (source.root / file).read_bytes().decode()
        except UnicodeDecodeError:
            return file
    return None


def _lack_of_a_wheel(name: str, outcome: CommandResult) -> str | None:
    spelled = "[-_.]".join(canonicalize_name(name).split("-"))
    if re.search(rf"available for `{spelled}`[^\n]* on the following platform", outcome.uv_output):
        return "has wheels for other systems, and none for Windows"
    from_source = re.search(
        rf"(?i)(?:Downloading|Using cached) (?:\S*/)?{spelled}-\S+\.(?:tar\.gz|zip)", outcome.output
    )
    if from_source and "subprocess-exited-with-error" in outcome.output:
        said = re.findall(r"^\s+((?:\w+Error|error): .+)", outcome.output, re.MULTILINE)
        cause = next((f" ({line[:200]})" for line in reversed(said) if not line.endswith("-error")), "")
        return f"has no wheel for Windows and this Python, and its source doesn't build there{cause}"
    return None


def explain_script(session: Session, outcome: CommandResult) -> Evidence | None:
    """Return the finding for a run of install.py, or None if it succeeded.

    Raise BrokenError if the lane's network caused the failure.
    """
    raised = _last_exception(outcome.lines)
    frame = session.innermost(raised.frames) if raised else None
    place = session.location(frame)
    where = Where(
        file=place.get("file", "install.py"), line=place.get("line"), detail=session.shorten_paths(outcome.ending)
    )
    offline = " It could not reach a server from this lane." if outage_line(outcome.output) else ""
    if (outcome.exit_code != 0 or raised) and (cut := cut_download_line(outcome.ending)):
        raise BrokenError(f"A download that install.py started was cut off: {cut[:400]}. {_CHECK_THE_NETWORK}")
    if offline and (outcome.exit_code != 0 or raised) and (outage := _outage_of_the_index(session)):
        raise BrokenError(
            f"install.py failed while the package index was unreachable: {outage[:400]}. {_CHECK_THE_NETWORK}"
        )
    if outcome.exit_code is None:
        message = f"install.py had not finished after {session.job.limits.install_seconds} s."
        hint = (
            "The script has no terminal, so it must not wait for input. If it needs more time, raise --limit install."
        )
        return Evidence("install-script-failed", message, hint, **where)
    if outcome.exit_code != 0:
        cause = raised or outcome.last_line or "it printed nothing"
        message = f"install.py exited with code {outcome.exit_code}: {session.shorten_paths(str(cause))[:400]}"
        hint = (
            raised and _on_windows(session, raised)
        ) or f"Fix the script, as installers stop when it fails.{offline}"
        return Evidence("install-script-failed", message, hint, **where)
    if raised:
        message = f"install.py printed a traceback and still exited with 0: {session.shorten_paths(str(raised))}"
        hint = f"Let the script exit with an error, or a broken install looks successful to users.{offline}"
        return Evidence("install-swallows-failure", message, hint, **where)
    if failure := _ignored_failure_of_pip(session, outcome):
        message = f"install.py ignored a failure of pip, and exited with 0: {failure[:300]}"
        hint = f"List the package in requirements.txt, or check pip's exit code.{offline}"
        return Evidence("install-swallows-failure", message, hint, effect="tolerated", **where)
    return None


def _ignored_failure_of_pip(session: Session, outcome: CommandResult) -> str | None:
    """Return a line in which pip or uv gives up, unless the script then got the package in another way."""
    installed = session.target.packages()
    for line in filter(_PIP_GAVE_UP.match, outcome.lines):
        named = _NOT_FOUND.search(line) or _BUILT.search(line)
        if not named or canonicalize_name(named[1]) not in installed.keys() - session.image_packages.keys():
            return line.strip()
    return None


def _on_windows(session: Session, raised: Raised) -> str | None:
    module = re.search(r"No module named '(\w+)", raised.message)
    if (
        session.target.is_embedded
        and module
        and {f"{module[1]}.py", f"{module[1]}/__init__.py"} & {*session.source.files}
    ):
        return "The portable bundle's Python leaves a script's own folder off sys.path. Add it there first."
    return cause[1] if (cause := windows_cause(session, raised)) else None


def _outage_of_the_index(session: Session) -> str | None:
    """Return the error if the package index is unreachable, which shows that the lane is at fault."""
    session.events.log("(asking whether the package index answers)", "install")
    asked = session.target.uv(["install", "--dry-run", "--refresh", "--reinstall", "--no-deps", "pip"])
    return outage_line(asked.output) if asked.exit_code else None


def _last_exception(lines: list[str]) -> Raised | None:
    """Return the exception of the last traceback that is not indented.

    An indented traceback comes from a build by pip, whose failure the script may have handled.
    """
    start = max((number for number, line in enumerate(lines) if line.startswith(TRACEBACK)), default=None)
    if start is None:
        return None
    return raised_in_log("\n".join(lines[start + 1 :])) or Raised(type="an exception", message="")


def _line_of(source: PackSource, name: str | None, output: str) -> InFile:
    for line in all_requirements(source):
        # A path or a URL has no name but its last part.
        own_name = line.name or canonicalize_name(line.text.rstrip("/").rpartition("/")[2].removesuffix(".git"))
        if name and own_name == canonicalize_name(name):
            return {"file": line.file, "line": line.line}
    if places := _FROM_LINE.findall(output):
        file, number, other_number, other_file = places[-1]
        return {"file": file or other_file, "line": int(number or other_number)}
    return {"file": "requirements.txt"}
