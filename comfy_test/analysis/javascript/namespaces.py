"""Works out the name prefixes that a pack owns in the browser."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from comfy_test.analysis.javascript.language.values import UNKNOWN
from comfy_test.analysis.javascript.web_folder import setting
from comfy_test.analysis.source import PackSource

_COMFYUI = re.compile(r"^comfyui[-_]")


@dataclass(frozen=True)
class Namespaces:
    """The name prefixes that a pack owns, and whether the pack declared them or they were guessed."""

    names: tuple[str, ...]
    declared: bool

    @classmethod
    def of(cls, source: PackSource, pack_name: str, configured: Sequence[str]) -> Namespaces:
        """Return the namespaces from pyproject.toml, or else from the pack's name, plus the configured ones."""
        project = _COMFYUI.sub("", setting(source, "project", "name").lower())
        stated = _letters(setting(source, "tool", "comfy", "DisplayName")) or _letters(project)
        further = [name.lower() for name in configured if name]
        own = stated or _letters(_COMFYUI.sub("", pack_name.lower()))
        return cls(tuple(dict.fromkeys(filter(None, [own, *further]))), declared=bool(stated or further))

    @property
    def example(self) -> str:
        """The namespace to suggest in a hint."""
        return _core(self.names[0]) if self.names else "mypack"

    def owns(self, name: str) -> bool:
        """Return whether `name` is a namespace, or continues one after `.`, `-`, `_` or `:`."""
        spelled = ""
        for word in re.split(r"[.\-_:]", name.lower()):
            spelled += word.replace(" ", "")
            if spelled in self._spellings or len(spelled) > self._longest:
                break
        return spelled in self._spellings

    def excludes(self, name: str) -> bool:
        """Return whether `name` is outside the namespaces, whatever its unknown parts are at run time."""
        known, unknown, _ = name.partition(UNKNOWN)
        if self.owns(known):
            return False
        return not (unknown and any(spelling.startswith(_joined(known)) for spelling in self._spellings))

    @cached_property
    def _spellings(self) -> frozenset[str]:
        # The word "Comfy" does not identify a pack, so `ComfyUI-Foo` and `foo-comfy` own `foo.` and `Comfy.Foo.`.
        names = {_joined(name) for name in self.names} - {""}
        return frozenset(names | {start + _core(name) for name in names for start in ("", "comfy", "comfyui")})

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._spellings), default=0)


def _core(name: str) -> str:
    return re.sub(r"^comfyui|comfy(ui)?$", "", name) or name


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _joined(name: str) -> str:
    return re.sub(r"[.\-_: ]", "", name.lower())
