"""Turns the page's errors into evidence. An error is the pack's if its stack leads into one of its scripts."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from comfy_test.analysis.distributions import pack_key
from comfy_test.model.browser import PATH_PREFIX, ConsoleLine, ScriptFailure
from comfy_test.model.codes import Code
from comfy_test.runner.observations import PackLoaded
from comfy_test.runner.server.script_imports import absent_import, with_imports
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence

_FRAME = re.compile(r"(https?://\S+?):(\d+):(\d+)\)?$", re.MULTILINE)
_HOOK = re.compile(r"Error calling extension '(?P<extension>.*?)' method '(?P<hook>\w+)' ?")
_NOT_FOUND = re.compile(r"Failed to load resource: .* status of 40[45]")
_REMOTE_IMPORT = re.compile(r"""(from|import)\s*\(?["']https?://""")
_UNREACHABLE = re.compile(r"Failed to load resource: net::ERR_")
_INTERRUPTED = re.compile(r"Failed to fetch|AbortError|NotAllowedError|NetworkError")
_REFUSED = re.compile(r"TypeError: Failed to fetch$|NotAllowedError:|NetworkError:")
"""The browser's own words for a request or a permission that it refused. A script's own message does not match."""
_A_TEST = re.compile(r"""\bfrom\s*["'](vitest|node:test|@jest/|@playwright/test)""")
_PASSES_ON = re.compile(r"\.(apply|call)\(|\(\.\.\.(args|arguments)\)")
_FORBIDDEN = re.compile(r"Cannot redefine property|which has only a getter|Cannot assign to read only property")
_NAMES_AN_EXTENSION = re.compile(r'(.+?) patches app\.graph|.*\(Extension: "(.+)"\)')
_NAMES_A_REPLACEMENT = re.compile(r"[Uu]se `?[\w.]*\.(\w+)")
_IS_IGNORED = re.compile(r"(?i)\b(parameter|argument|option)\b.*(used instead|ignored|no effect)")
"""The frontend's words for an argument that it already ignores, so that its removal will change nothing."""
_REFUSED_HINT = "This lane refused what the script asked for, as a user's machine may. Catch the error."
_FROM_THE_ROOT = re.compile(r"""["'`(}](/|\.\./)[\w.$"'`]""")
_COMMENT_LINE = re.compile(r"^[ \t]*(//|\* ).*", re.MULTILINE)
_NEAR_LINES = 4
_MINIFIED_COLUMN = 1000
_MOST_FRAMES = 10
"""The browser cuts a stack after this many frames."""
_DEPRECATION_DEPTH = 3
"""The most calls that may lie between a script's line and a deprecation warning that the line has caused."""


class Scripts:
    """The pack's scripts that the frontend loads, and the errors that they have caused so far."""

    def __init__(self, session: Session, pack: PackLoaded, served: Sequence[str], routes: Iterable[str] = ()) -> None:
        """Set up for the scripts that the server offers. `routes` are the paths of its routes, if they are known."""
        self._session, self.routes = session, tuple(routes)
        self._folders = {f"/extensions/{name}/": Path(folder) for name, folder in pack.web.items()}
        # Some packs still use an older method, and copy their scripts into the frontend's own folder.
        copied = set(served) - set(session.target.baseline["scripts"]) if not session.job.peers else set()
        self._copied = {unquote(url) for url in copied}
        self.urls = tuple(quote(unquote(url)) for url in served if self.file_of(url))
        self.incomplete: set[str] = set()
        """The names of the workflows that lack nodes or are no examples. A script may rightly fail on one of them."""
        self.unowned: dict[Hashable, Evidence] = {}
        """The uncaught errors that no stack ties to the pack, by their cause. A control shows whose they are."""
        self.settled: set[Hashable] = set()
        """The causes of the unowned errors whose control has run."""
        self._unloadable: set[str] = set()
        self._unreachable: str | None = None
        """The host of a site that a script names, and from which the page could not load something."""
        self._lacking_library: set[str] = set()
        """The scripts that lacked a name after that. Their later errors may follow from it."""
        self._strays: dict[tuple[str, int], str] = {}

    def file_of(self, url: str) -> str | None:
        """Return the pack's file that a URL serves, or None if the URL is not one of the pack's scripts."""
        path = _path_of(url)
        for prefix, folder in self._folders.items():
            if path.startswith(prefix):
                return self._session.in_pack(str(folder / path.removeprefix(prefix))) or path
        return path if path in self._copied else None

    def load_failure(self, failure: ScriptFailure) -> Evidence:
        """Return the evidence for a script that failed to load, and ignore its later uncaught errors."""
        file = str(self.file_of(failure.script))
        if "already registered" in failure.error and [*map(self.file_of, self.urls)].count(file) > 1:
            message = f"ComfyUI serves {file} under two addresses, so the script runs twice."
            hint = "Name its folder either in WEB_DIRECTORY or as `web` under [tool.comfy], and not in both."
            return Evidence("js-load-failed", message, hint, file=file, cause="served twice", effect="tolerated")
        self._unloadable.add(file)
        text = self._session.source.text(file) if file in self._session.source.files else ""
        remote = False
        hint = "Fix the script. The frontend goes on without it, so users just find its features missing."
        if "Failed to fetch dynamically imported module" in failure.error:
            hint = "A module that the script imports is missing. Check each import's path, letter case included."
            if any(map(_REMOTE_IMPORT.search, with_imports(self._session.source, [file]))):
                remote, hint = True, "This lane can't reach a site that the script imports from. Ship that file."
        elif _REFUSED.match(_first_line(failure.error)):
            remote, hint = True, _REFUSED_HINT
        is_extension = re.search(r"registerExtension|scripts/app|comfyAPI", text) and not _A_TEST.search(text)
        if is_library := bool(text and not is_extension):
            hint = "ComfyUI imports every .js file there as a module. Name a library or worker .mjs, or move it."
        if "Failed to fetch" in failure.error and (absent := absent_import(self._session.source, file)):
            hint = f"The pack has no {absent}, which the script imports. Check that path, letter case included."
        line = next((line for found, line, _ in self._frames(failure.error) if found == file), None)
        message = f"{file} fails to load: {_first_line(failure.error)}"
        found = Evidence("js-load-failed", message, hint, file=file, line=line, detail=_short(failure.error))
        return replace(found, doubtful=remote, effect="tolerated" if is_library else "stopped")

    def unserved(self, nodes: Iterable[str]) -> Iterator[Evidence]:
        """Yield a warning if the pack has a frontend extension for one of its nodes, and ComfyUI does not serve it."""
        if self.urls:
            return
        source = self._session.source
        named = ((file, node) for node in nodes for file in source.scripts_naming(f'"{node}"'))
        if found := next((each for each in named if "registerExtension" in source.text(each[0])), None):
            message = f"{found[0]} extends {found[1]}, but ComfyUI serves none of the pack's scripts."
            hint = "Set WEB_DIRECTORY in __init__.py to the folder of the scripts."
            yield Evidence("js-load-failed", message, hint, file=found[0], effect="tolerated")

    def fault_in(self, line: ConsoleLine, workflow: str | None) -> Evidence | None:
        """Return the evidence in a console line, or None if it shows no fault that the pack's scripts may have."""
        if line.kind == "alert":
            return self._alert(line.text, workflow)
        if _NOT_FOUND.match(line.text):
            return self._not_found(_path_of(line.origin), line.origin, workflow)
        if _UNREACHABLE.match(line.text):
            site = urlsplit(line.origin).netloc
            if site != urlsplit(self._session.job.server_url).netloc and self._names_site(site):
                self._unreachable = site
            return None
        if hook := _HOOK.match(line.text):
            return self.thrown(line.text[hook.end() :], f"in {hook['hook']} of {hook['extension']}", workflow)
        # A script's wrapper appears in the stacks of many errors that it did not cause, so outside a hook only the top
        # frame counts.
        frames = self._frames(line.text)
        uncaught = line.kind == "pageerror" or (line.kind in ("error", "caught") and not self.file_of(line.origin))
        about_loading = "loading extension" in line.text[:40].lower().replace("_", " ")
        if uncaught and frames and frames[0][0] not in (None, *self._unloadable) and not about_loading:
            found = None if _INTERRUPTED.search(_first_line(line.text)) else self.thrown(line.text, "", workflow)
            # An error in the script's own timer or callback interrupts nothing that the frontend does.
            is_alone = line.kind == "pageerror" and len(frames) < _MOST_FRAMES and all(file for file, _, _ in frames)
            return replace(found, effect="tolerated") if found and is_alone else found
        error = _first_line(line.text)
        if line.kind != "pageerror" or not self.urls or _INTERRUPTED.search(error):
            return None
        if any(file in self._unloadable for file, _, _ in frames):
            return None
        message = f"With the pack's scripts in it, the page has an uncaught error: {error}"
        hint = "Look for a promise with no `catch`, or a value that a script hands to the frontend."
        found = Evidence("js-uncaught", message, hint, workflow=workflow, detail=_short(line.text), owner="unknown")
        file, number = self._culprit(line.text)
        return replace(found, file=file, line=number or None, cause=re.sub(r"\d+", "", error))

    def _names_site(self, site: str) -> bool:
        """Return whether one of the pack's scripts, or a page that it ships, has an address on this site."""
        source = self._session.source
        pages = (file for file in source.scanned if file.lower().endswith((".html", ".htm")))
        return bool(self.place_of(f"//{re.escape(site)}/")[0]) or any(f"//{site}/" in source.text(p) for p in pages)

    def _alert(self, text: str, workflow: str | None) -> Evidence | None:
        file, line = self._culprit(text)
        message = f"{file} stops the page with an alert: {_first_line(text)}"
        hint = "Fix what it complains of. To tell the user something, use `app.extensionManager.toast`."
        found = Evidence(
            "js-alert", message, hint, file=file, line=line, workflow=workflow, cause=(file, line, "alert")
        )
        return found if file else None

    def _not_found(self, path: str, url: str, workflow: str | None) -> Evidence | None:
        """Return the evidence for a 404 that no route gave on purpose, if a script of the pack spells its path."""
        bare = re.sub(r"^/api(?=/)", "", path)
        patterns = (re.sub(r"\\\{.*?\\\}", ".*", re.escape(route)) for route in self.routes)
        is_routed = any(re.fullmatch(pattern, each) for pattern in patterns for each in (path, bare))
        if is_routed or not self.routes or urlsplit(url).netloc != urlsplit(self._session.job.server_url).netloc:
            return None
        if bare.startswith("/extensions/") and self._unloadable and bare.endswith((".js", ".mjs")):
            return None  # The script that imports this module has its own finding.
        word = bare.rpartition("/")[2] if bare.startswith("/extensions/") else bare.split("/")[1]
        file, line = self.place_of(rf"""{re.escape(bare)}["'`?]""")
        if word and not file:
            file, line = self.place_of(rf"""["'`/]{re.escape(word)}["'`/?]""")
        message = f"{file} asks ComfyUI for {path}, which no route and no file serves."
        hint = "Correct the path, or add the route. Make a file's address with `new URL('./file', import.meta.url)`."
        found = Evidence(
            "js-not-found", message, hint, file=file, line=line, workflow=workflow, cause=(file, line, 404)
        )
        # The lane's folder has the repository's name, and most users' has the Registry's.
        (folder, _, rest), source = bare.removeprefix("/extensions/").partition("/"), self._session.source
        is_shipped = any(each.endswith(f"/{rest}") for each in source.files)
        if is_shipped and folder == (source.project_name or "").strip().lower():
            hint = "Only an install from the Registry has that folder. Use `new URL('./file', import.meta.url)`."
            found = replace(found, effect="harmless", hint=hint)
        elif rest and not (is_shipped or folder in ("", "core") or f"/extensions/{folder}/" in self._folders):
            hint = f"That file belongs to the pack {folder}. To test with it, name it under [node_packs]."
            found = replace(found, effect="harmless", hint=hint, cause=(folder, 404))
        elif file and not bare.startswith("/extensions/") and self._is_optional_route(word, file):
            hint = "That route probably belongs to another pack. Make sure that the script can do without it."
            found = replace(found, effect="harmless", hint=hint)
        return found if file else None

    def _is_optional_route(self, prefix: str, file: str) -> bool:
        """Return whether a missing route seems to be another pack's, and the script that calls it catches errors."""
        source = self._session.source
        is_own = any(f"/{prefix}/" in source.text(each.path) for each in source.python)
        is_own = is_own or pack_key(prefix) in pack_key(self._session.job.pack.name)
        return "catch" in source.text(file) and not is_own

    def may_differ_between_pages(self) -> bool:
        """Return whether the pack's scripts may behave differently with Nodes 2.0, or under a URL path prefix.

        That is so if a script mentions Nodes 2.0, or has a URL that starts at the server's root or with `../`.
        """
        for url in self.urls:
            file, to_comfyui = self.file_of(url), "../" * (url.count("/") - 1) + "scripts/"
            texts = [text.replace(to_comfyui, "") for text in with_imports(self._session.source, [str(file)])]
            if not texts or any(_FROM_THE_ROOT.search(text) or "vuenodes" in text.lower() for text in texts):
                return True
        return False

    def note_stray(self, line: ConsoleLine) -> None:
        """Remember a request that left the page's path prefix, if a script of the pack spells it from the root."""
        file, number = self._culprit(line.text)
        source, path = self._session.source, _path_of(line.origin)
        if file and file in source.files:
            spelt = re.compile(rf"""["'`(}}](\.\./)*(\.\.)?/{re.escape(path.split("/")[1])}\b""")
            if lines := [at for at, text in enumerate(source.text(file).split("\n"), 1) if spelt.search(text)]:
                self._strays.setdefault((file, min(lines, key=lambda at: abs(at - number))), path)

    def take_strays(self) -> Iterator[Evidence]:
        """Yield one piece of evidence for all the requests that left the path prefix, and forget them."""
        strays, self._strays = sorted(self._strays.items()), {}
        for (file, line), path in strays[:1]:
            message = f"{file} asks for {path} at the server's root, so it fails where ComfyUI is served under a path."
            hint = "Import by a relative path that has no `../` too many. Use `api.fetchApi` and `api.apiURL`."
            detail = "\n".join(f"{each}:{at}: {asked}" for (each, at), asked in strays)
            yield Evidence("js-root-relative-url", message, hint, file=file, line=line, detail=detail)

    def deprecation_in(self, line: ConsoleLine) -> Iterator[Evidence]:
        """Yield the evidence for a deprecation that the frontend printed, if a script of the pack caused it."""
        notice = _short(line.text.partition("\n")[0]).removeprefix("[DEPRECATED]").strip()[:400]
        if self.file_of(line.origin):  # The script printed this warning itself, and the frontend did not.
            return
        file, number = self._culprit(line.text, _DEPRECATION_DEPTH + 1)
        if file is None and (named := _NAMES_AN_EXTENSION.match(notice)):
            file, number = self.place_of(rf"""["'`]{re.escape(named[1] or named[2])}["'`]""")
        if file:
            message = f"{file} uses something that frontend {self._frontend} has deprecated: {notice}"
            hint = "Change the script as the frontend says. A later frontend may remove what the script uses."
            # The frontend repeats a warning for each extension, and for each page.
            cause = re.sub(r"\(Extension: .*", "", notice)
            found = Evidence("frontend-api-deprecated", message, hint, file=file, line=number, cause=cause)
            # A script that uses the replacement too keeps the old name only for older frontends.
            near = self._session.source.text(file).splitlines()[max(0, number - _NEAR_LINES) : number + _NEAR_LINES]
            is_fallback = (new := _NAMES_A_REPLACEMENT.search(notice)) and any(f".{new[1]}" in each for each in near)
            yield replace(found, effect="harmless") if is_fallback or _IS_IGNORED.search(notice) else found

    def thrown(self, stack: str, when: str, workflow: str | None) -> Evidence | None:
        """Return the evidence for an error's stack, or None if none of the pack's scripts is in it."""
        file, line = self._culprit(stack)
        if file is None:
            return None
        error = _first_line(stack)
        code: Code = "js-throws"
        hint = f"Fix the script for frontend {self._frontend}. The page stays up, so users see only what stops working."
        if _FORBIDDEN.search(error):
            code = "frontend-api-moved"
            hint = f"Frontend {self._frontend} doesn't let a script replace that. Use its hooks and callbacks."
        message = " ".join(filter(None, [f"{file} throws", when])) + f": {error}"
        found = Evidence(code, message, hint, file=file, line=line, workflow=workflow, detail=_short(stack))
        found = replace(found, cause=(file, line, code), doubtful=workflow in self.incomplete)
        if _REFUSED.match(error):
            return replace(found, doubtful=True, hint=_REFUSED_HINT)
        if self._unreachable and (error.startswith("ReferenceError") or file in self._lacking_library):
            self._lacking_library.add(file)
            hint = f"This lane can't reach {self._unreachable}. If the script needs a library there, ship the file."
            return replace(found, doubtful=True, hint=hint, cause=(file, self._unreachable))
        return found

    @property
    def _frontend(self) -> str:
        return self._session.target.packages().get("comfyui-frontend-package", "of this lane")

    def place_of(self, pattern: str, near: str = "") -> tuple[str | None, int]:
        """Return the first file and line of the scripts' code that match a pattern. Files with `near` go first."""
        source, quoted = self._session.source, re.compile(pattern)
        files = [file for file in map(self.file_of, self.urls) if file and file in source.files]
        for file in sorted(files, key=lambda file: bool(near) and near not in source.text(file)):
            if name := quoted.search(text := _COMMENT_LINE.sub("", source.text(file))):
                return file, text.count("\n", 0, name.start()) + 1
        return None, 0

    def _culprit(self, stack: str, frames: int | None = None) -> tuple[str | None, int]:
        """Return the file and line of the pack's innermost frame, skipping wrappers that only pass a call on.

        A minified file, such as a library, counts only if no other script of the pack is in the stack.
        """
        source, minified = self._session.source, None
        for depth, (file, line, column) in enumerate(self._frames(stack)[:frames]):
            if file:
                text = "".join(source.text(file).split("\n")[line - 1 : line]) if file in source.files else ""
                if depth and _PASSES_ON.search(text[max(0, column - 20) : column + 80]):
                    continue
                if column < _MINIFIED_COLUMN:
                    return file, line
                minified = minified or (file, line)
        return minified or (None, 0)

    def _frames(self, stack: str) -> list[tuple[str | None, int, int]]:
        return [(self.file_of(url), int(line), int(column)) for url, line, column in _FRAME.findall(stack)]


def _path_of(url: str) -> str:
    return unquote(urlsplit(url).path).removeprefix(PATH_PREFIX)


def _first_line(text: str) -> str:
    """Return the first line of an error, without the label that the frontend puts before it."""
    return _short(re.sub(r"^\[Reported error\]: \S+ ", "", text.strip().partition("\n")[0]))[:300]


def _short(text: str) -> str:
    return re.sub(rf"http://127\.0\.0\.1:\d+({PATH_PREFIX})?", "", text)
