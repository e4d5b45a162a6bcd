"""Turns the page's errors into findings. An error is the pack's only if its stack leads into one of its scripts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from comfy_test.model.browser import ConsoleLine, ScriptFailure
from comfy_test.model.finding import Finding, Severity, finding
from comfy_test.runner.observations import PackLoaded
from comfy_test.runner.session import Session

_FRAME = re.compile(r"(https?://\S+?):(\d+):(\d+)\)?$", re.MULTILINE)
_HOOK = re.compile(r"Error calling extension '(?P<extension>.*?)' method '(?P<hook>\w+)' ?")
_REMOTE_IMPORT = re.compile(r"""(from|import)\s*\(?["']https?://""")
_INTERRUPTED = re.compile(r"Failed to fetch|AbortError|NotAllowedError|NetworkError")
_PASSES_ON = re.compile(r"\.(apply|call)\(|\(\.\.\.(args|arguments)\)")
_FORBIDDEN = re.compile(r"Cannot redefine property|which has only a getter|Cannot assign to read only property")
_NAMES_AN_EXTENSION = re.compile(r'(.+?) patches app\.graph|.*\(Extension: "(.+)"\)')
_DEPRECATION_DEPTH = 3
"""How many calls below a script's line the frontend may warn. A script further up is not the cause."""


class Scripts:
    """The pack's scripts that the frontend loads, and the errors that they have caused so far."""

    def __init__(self, session: Session, pack: PackLoaded, served: Sequence[str]) -> None:
        self._session = session
        self._folders = {f"/extensions/{name}/": Path(folder) for name, folder in pack.web.items()}
        # Some packs still use an older method, and copy their scripts into the frontend's own folder.
        copied = set(served) - set(session.target.baseline["scripts"]) if not session.job.peers else set()
        self._copied = {unquote(url) for url in copied}
        self.urls = tuple(quote(unquote(url)) for url in served if self.file_of(url))
        self._seen: dict[tuple[str, int, str, Severity], Finding] = {}
        self.excused: set[str] = set()
        """Workflows that lack nodes or were never offered to users. A script that fails on one gets only a warning."""
        self._unloadable: set[str] = set()
        self._deprecations: dict[str, Finding] = {}

    def forget(self) -> None:
        """Forget the errors that workflows have caused in the page, before the workflows are loaded again."""
        self._seen.clear()
        self.excused.clear()

    def file_of(self, url: str) -> str | None:
        """Return the pack's file that a URL serves, or None if the URL is not one of the pack's scripts."""
        path = unquote(urlsplit(url).path)
        for prefix, folder in self._folders.items():
            if path.startswith(prefix):
                return self._session.in_pack(str(folder / path.removeprefix(prefix))) or path
        return path if path in self._copied else None

    def load_failure(self, failure: ScriptFailure) -> Finding:
        """Return the finding for a script that failed to load, and ignore its later uncaught errors."""
        file = str(self.file_of(failure.script))
        self._unloadable.add(file)
        text = self._session.source.text(file) if file in self._session.source.files else ""
        severity: Severity = "error"
        hint = "Fix the script. The frontend goes on without it, so users just find its features missing."
        if "Failed to fetch dynamically imported module" in failure.error:
            hint = "A module that the script imports is missing. Check each import's path, letter case included."
            if _REMOTE_IMPORT.search(text):
                severity, hint = "warning", "This lane can't reach a site that the script imports from. Ship that file."
        if text and not re.search(r"registerExtension|scripts/app|comfyAPI", text):
            severity = "warning"
            hint = "ComfyUI imports every .js file there as a module. Name a library or worker .mjs, or move it."
        line = next((line for found, line, _ in self._frames(failure.error) if found == file), None)
        message = f"{file} fails to load: {_first_line(failure.error)}"
        return finding(severity, "js-load-failed", message, hint, file=file, line=line, detail=_short(failure.error))

    def thrown_in(self, line: ConsoleLine, workflow: str | None) -> Finding | None:
        """Return the finding for a console line that shows an error of the pack's scripts, or else None."""
        if hook := _HOOK.match(line.text):
            return self.thrown(line.text[hook.end() :], f"in {hook['hook']} of {hook['extension']}", workflow)
        # A script's wrapper appears in the stacks of many errors that it did not cause, so outside a hook only the top
        # frame counts.
        frames = self._frames(line.text)
        uncaught = line.kind == "pageerror" or (line.kind in ("error", "caught") and not self.file_of(line.origin))
        about_loading = "loading extension" in line.text[:40].lower().replace("_", " ")
        if uncaught and frames and frames[0][0] not in (None, *self._unloadable) and not about_loading:
            return None if _INTERRUPTED.search(_first_line(line.text)) else self.thrown(line.text, "", workflow)
        return None

    def deprecation_in(self, line: ConsoleLine) -> Iterator[Finding]:
        """Yield a warning for a deprecation that the frontend printed, if a script of the pack caused it."""
        notice = _short(line.text.partition("\n")[0]).removeprefix("[DEPRECATED]").strip()[:400]
        if self.file_of(line.origin):  # The script printed this warning itself, and the frontend did not.
            return
        file, number = self._culprit(line.text, _DEPRECATION_DEPTH + 1)
        if file is None and (named := _NAMES_AN_EXTENSION.match(notice)):
            file, number = self._place_of(named[1] or named[2])
        if file:
            message = f"{file} uses something that frontend {self._frontend} has deprecated: {notice}"
            hint = "Change the script as the frontend says. A later frontend may remove what the script uses."
            found = finding("warning", "frontend-api-deprecated", message, hint, file=file, line=number)
            # The frontend repeats a warning for each extension, and for each page.
            yield self._deprecations.setdefault(re.sub(r"\(Extension: .*", "", notice), found)

    def thrown(self, stack: str, when: str, workflow: str | None, exact: bool = False) -> Finding | None:
        """Return the finding for an error's stack, or None if none of the pack's scripts is in it.

        A line that throws again gets the same finding as before. With `exact`, the finding always has this call's
        `when`.
        """
        file, line = self._culprit(stack)
        if file is None:
            return None
        severity: Severity = "warning" if workflow in self.excused else "error"
        error = _first_line(stack)
        message = " ".join(filter(None, [f"{file} throws", when])) + f": {error}"
        where = {"file": file, "line": line, "workflow": workflow, "detail": _short(stack)}
        frontend = self._frontend
        if _FORBIDDEN.search(error):
            hint = f"Frontend {frontend} doesn't let a script replace that. Use its hooks and callbacks."
            found = finding(severity, "frontend-api-moved", message, hint)
        else:
            hint = f"Fix the script for frontend {frontend}. The page stays up, so users see only what stops working."
            found = finding(severity, "js-throws", message, hint)
        found = found.model_copy(update=where)
        known = self._seen.get((file, line, found.code, "error"))
        known = known or self._seen.setdefault((file, line, found.code, severity), found)
        return found if exact else known

    @property
    def _frontend(self) -> str:
        return self._session.target.packages().get("comfyui-frontend-package", "of this lane")

    def _place_of(self, extension: str) -> tuple[str | None, int]:
        """Return the file and line of the pack's scripts where an extension's name is written."""
        source, quoted = self._session.source, re.compile(rf"""["'`]{re.escape(extension)}["'`]""")
        for file in filter(None, map(self.file_of, self.urls)):
            if file in source.files and (name := quoted.search(text := source.text(file))):
                return file, text.count("\n", 0, name.start()) + 1
        return None, 0

    def _culprit(self, stack: str, frames: int | None = None) -> tuple[str | None, int]:
        """Return the file and line of the pack's innermost frame, skipping wrappers that only pass a call on."""
        source = self._session.source
        for depth, (file, line, column) in enumerate(self._frames(stack)[:frames]):
            if file:
                text = "".join(source.text(file).split("\n")[line - 1 : line]) if file in source.files else ""
                if depth == 0 or not _PASSES_ON.search(text[max(0, column - 20) : column + 80]):
                    return file, line
        return None, 0

    def _frames(self, stack: str) -> list[tuple[str | None, int, int]]:
        return [(self.file_of(url), int(line), int(column)) for url, line, column in _FRAME.findall(stack)]


def _first_line(text: str) -> str:
    """Return the first line of an error, without the label that the frontend puts before it."""
    return _short(re.sub(r"^\[Reported error\]: \S+ ", "", text.strip().partition("\n")[0]))[:300]


def _short(text: str) -> str:
    return re.sub(r"http://127\.0\.0\.1:\d+", "", text)
