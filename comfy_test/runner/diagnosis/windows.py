"""Explains the exceptions, and finds the file names, that are a problem only on Windows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from comfy_test.model.codes import Code
from comfy_test.model.finding import listed
from comfy_test.runner.observations import Raised
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence

_POSIX_MODULES = "fcntl|resource|pwd|grp|termios|tty|pty|posix|syslog|readline|_curses|_posixsubprocess|_posixshmem"
_POSIX_NAMES = (
    r"fork\w*|uname|[gs]ete?[ug]id|[gs]etpg\w+|[gs]etsid|killpg|chown|mkfifo|nice|p(?:read|write)|wait[34]|sched_\w+"
    r"|sysconf|statvfs|sync|getloadavg|register_at_fork|O_NONBLOCK|O_CLOEXEC|O_DIRECTORY|WNOHANG|posix_\w+"
    r"|SIG(?:ALRM|KILL|HUP|QUIT|USR[12]|CHLD|PIPE|STOP|CONT|WINCH)|alarm|pause|setitimer|AF_UNIX|e?poll|tzset"
    r"|clock_gettime\w*|PROT_\w+|MAP_\w+"
)
_HOLDERS = "os|signal|socket|select|time|mmap"
_POSIX_HINT = "Guard it with `if os.name != 'nt'`, or use something that works on every system."
_PATHLIB_HINT = "Build and split paths with pathlib or os.path."
_RULES: tuple[tuple[str, Code, str], ...] = (
    (
        r"'charmap' codec can't",
        "default-encoding",
        'Windows reads and writes text as cp1252 by default. Pass encoding="utf-8".',
    ),
    (rf"No module named '({_POSIX_MODULES})'", "posix-only", f"Windows has no `{{}}`. {_POSIX_HINT}"),
    (
        rf"module '(?:{_HOLDERS})' has no attribute '({_POSIX_NAMES})'",
        "posix-only",
        f"Windows has no `{{}}`. {_POSIX_HINT}",
    ),
    (
        rf"cannot import name '({_POSIX_NAMES})' from '(?:{_HOLDERS})'",
        "posix-only",
        f"Windows has no `{{}}`. {_POSIX_HINT}",
    ),
    (r"cannot find context for '(fork\w*)'|(preexec_fn) is not", "posix-only", f"Windows has no `{{}}`. {_POSIX_HINT}"),
    (r"\[WinError 32\]", "posix-only", "Windows can't move or delete a file that is open. Close the file first."),
    (r"\[WinError 183\].* -> ", "posix-only", "On Windows a rename doesn't overwrite. Use os.replace."),
    (
        r"\[WinError 123\]|\[Errno 22\] Invalid argument: ['\"]",
        "windows-path",
        "A name on Windows can't hold any of < > : \" | ? * or a control character. Remove those characters.",
    ),
    (
        r"(?:\[Errno 2\]|\[WinError 3\])[^:]*: ['\"](/(?:tmp|dev|proc|etc|usr|var)\b)",
        "windows-path",
        "Windows has no {}. For scratch files, use tempfile or folder_paths.get_temp_directory().",
    ),
    (
        r"(?:\[Errno 2\]|\[WinError 3\])[^:]*: ['\"][A-Z]:\\.*\.py/",
        "windows-path",
        f"The path was cut at `/`, and Windows separates with `\\`. {_PATHLIB_HINT}",
    ),
    (
        r"DLL load failed|Could not find module '",
        "missing-system-lib",
        "A DLL is missing in this lane, as on many users' machines. Use a wheel that bundles the DLL.",
    ),
)
_AS_ESCAPE = re.compile(r"(?:bad|incomplete) escape \\|Invalid \\(?:uXXXX )?escape|'unicodeescape' codec")
_CUT_AT_SLASH = re.compile(r"""\.r?(?:split|partition|index)\(\s*["']/["']""")
_RESERVED = re.compile(r'[<>:"|?*\\\x00-\x1f]|[. ]$|^(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)', re.IGNORECASE)


def windows_cause(session: Session, raised: Raised) -> tuple[Code, str] | None:
    """Return the code and the hint for an exception that only Windows causes, or None for any other."""
    if not session.target.is_windows:
        return None
    for pattern, code, hint in _RULES:
        if match := re.search(pattern, raised.message):
            return code, hint.format(*filter(None, match.groups()))
    line = _line_that_raised(session, raised)
    if _AS_ESCAPE.search(raised.message) and re.search(r"path|dir|folder|file", line, re.IGNORECASE):
        return "windows-path", "A Windows path's backslashes were read as escapes. Use re.escape or json.dumps on it."
    if raised.type in ("IndexError", "ValueError") and _CUT_AT_SLASH.search(line):
        return "windows-path", f"That line cuts at `/`, and Windows separates a path with `\\`. {_PATHLIB_HINT}"
    wanted = re.search(r"(?:\[Errno 2\]|\[WinError 3\])[^:]*: '([^':/\\][^':]*)'", raised.message)
    if session.target.is_embedded and wanted:
        comfyui = Path(session.job.places.comfyui)
        if (comfyui / re.sub(r"\\+", "/", wanted[1])).exists():
            return (
                "windows-path",
                "The portable bundle starts ComfyUI from the folder above. Build paths from `__file__`.",
            )
    return None


def _line_that_raised(session: Session, raised: Raised) -> str:
    frame = session.innermost(raised.frames)
    file = frame and session.in_pack(frame.file)
    if not (frame and file and file in session.source.files):
        return ""
    return "".join(session.source.text(file).splitlines()[frame.line - 1 : frame.line])


def names_windows_refuses(files: Iterable[str]) -> Iterator[Evidence]:
    """Yield findings for file names that Windows forbids, or that differ only in letter case.

    A lane gets its files as an archive, and Wine uses a Linux disk, so running the pack would not show these.
    """
    files = sorted(files)
    if refused := [file for file in files if any(map(_RESERVED.search, PurePosixPath(file).parts))]:
        message = f"Windows can't have a file of that name, so `git clone` fails there: {listed(refused)}."
        hint = 'Rename the file. Avoid < > : " | ? * \\, a final dot or space, and device names such as aux or con.'
        yield Evidence("windows-path", message, hint, file=refused[0])
    alike: dict[str, list[str]] = {}
    for file in files:
        alike.setdefault(file.lower(), []).append(file)
    for same in (same for same in alike.values() if len(same) > 1):
        message = f"On Windows {' and '.join(same)} are one file, so a clone keeps only one of them."
        is_code = same[0].lower().endswith((".py", ".js"))
        hint = "Rename one of the files."
        yield Evidence("case-mismatch", message, hint, file=same[0], effect="broke" if is_code else "tolerated")
