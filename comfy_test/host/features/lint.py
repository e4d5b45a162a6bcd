"""The static checks that read a pack's source on the host, with no engine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from comfy_test.analysis.coverage import Coverage, measure_coverage
from comfy_test.analysis.hazards import check_hazards
from comfy_test.analysis.housekeeping import check_warnings
from comfy_test.analysis.javascript import check_javascript
from comfy_test.analysis.javascript.web_folder import may_serve_scripts
from comfy_test.analysis.source import PackSource
from comfy_test.analysis.syntax import check_syntax
from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.pack.checkout import Checkout, open_local, require_a_pack
from comfy_test.host.pack.config import PackConfig, read_config
from comfy_test.host.pack.workflows import Discovered, discover, workflows_under
from comfy_test.model.finding import Finding
from comfy_test.model.workflow import Json

_ALL = ("syntax", "javascript")
_CHECKS = (*_ALL, "warnings", "hazards", "accel")
_ABOUT_DEVICES = ("device-hardcoded", "cpu-into-cuda", "cuda-literal")


@dataclass(frozen=True)
class CheckResult:
    """The findings of one static check. `faults` are the findings that fail it."""

    name: str
    findings: tuple[Finding, ...]
    faults: tuple[Finding, ...]
    skipped: str | None = None
    extra: Json = field(default_factory=dict)

    def document(self) -> Json:
        """Return this check's part of the document that `lint --json` prints."""
        return {
            **self.extra,
            "passed": not self.faults,
            "skipped": self.skipped,
            "error": self.faults[0].message if self.faults else None,
            "details": "\n".join(f"{f.severity} {f.code} {f.place}: {f.message}" for f in self.findings) or None,
            # The key `findings` is taken: it has the format of javascript.json.
            "all_findings": [found.model_dump() for found in self.findings],
        }


@dataclass(frozen=True)
class LintReport:
    """The results of all static checks of one pack."""

    root: Path
    results: tuple[CheckResult, ...]
    config_warning: str | None

    @property
    def passed(self) -> bool:
        """Whether every check passed."""
        return not any(result.faults for result in self.results)

    def document(self) -> Json:
        """Return the document that `lint --json` prints."""
        return {
            "schema": 1,
            "pack_dir": str(self.root),
            "checks": [result.name for result in self.results],
            "passed": self.passed,
            "config_warning": self.config_warning,
            "results": {result.name: result.document() for result in self.results},
        }


def lint_pack(folder: Path, checks: Iterable[str], strict: bool) -> LintReport:
    """Run the named static checks on the pack in `folder`."""
    names = [name.strip().lower() for name in checks]
    for name in names:
        if name not in (*_CHECKS, "all"):
            raise unknown_name("check", name, (*_CHECKS, "all"))
    pack = open_local(require_a_pack(folder))
    config = read_config(pack.root, pack.source.files)
    chosen = [name for name in _CHECKS if name in names or (name in _ALL and "all" in names)]
    results = tuple(_check(name, pack, config, strict or config.test.strict) for name in chosen)
    about_config = [found.message for found in config.findings if not found.under(config.test.ignore).ignored]
    return LintReport(pack.root, results, " ".join(about_config) or None)


def coverage_of(folder: Path, workflows_folder: Path | None) -> Coverage:
    """Return which of a pack's nodes are used by its workflows, or by those in `workflows_folder`."""
    pack = open_local(require_a_pack(folder))
    config = read_config(pack.root, pack.source.files)
    if workflows_folder is None:
        discovered = discover(pack.source)
    elif workflows_folder.is_dir():
        discovered = Discovered(tuple(workflows_under(workflows_folder)))
    else:
        raise ConfigError(f"--workflows names {workflows_folder}, which is not a folder.")
    found = measure_coverage(pack.source, discovered.workflows, config.test.coverage.inputs)
    return found.model_copy(update={"warnings": [*found.warnings, *(note.message for note in discovered.findings)]})


def _why_no_script(source: PackSource) -> str:
    if may_serve_scripts(source):
        return "the folder of the scripts can't be told without a run: use `comfy-test docker run --level javascript`"
    return "no script was found"


def _check(name: str, pack: Checkout, config: PackConfig, strict: bool) -> CheckResult:
    source = pack.source
    skipped = None if source.parsed else "no Python file was found"
    extra: Json = {}
    found: Sequence[Finding]
    if name == "javascript":
        known = measure_coverage(source, (), {})
        # With a partial list, the pack's own nodes would look like those of another pack.
        ids = None if known.warnings else [*known.tested, *known.untested]
        report = check_javascript(
            source, pack_name=pack.name, namespaces=config.test.javascript.namespaces, node_ids=ids
        )
        found, extra, skipped = report.findings, report.document(), None if report.files else _why_no_script(source)
    elif name == "accel":
        found = [f for f in (*check_syntax(source), *check_hazards(source)) if f.code in _ABOUT_DEVICES]
    else:
        found = {"syntax": check_syntax, "warnings": check_warnings, "hazards": check_hazards}[name](source)
    findings = tuple(f.under(config.test.ignore).model_copy(update={"level": name}) for f in found)
    return CheckResult(name, findings, tuple(f for f in findings if f.fails(strict)), skipped, extra)
