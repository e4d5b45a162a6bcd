"""Compares two tables of names and values."""

from __future__ import annotations

from collections.abc import Mapping

from comfy_test.host.diff.model import Change


def changes(old: Mapping[str, str | None], new: Mapping[str, str | None], shared_only: bool = False) -> list[Change]:
    """`shared_only` is for a table that a run may not have filled: what is missing there was not removed."""
    every = (Change(name=name, before=old.get(name), after=new.get(name)) for name in {**old, **new})
    return [c for c in every if c.before != c.after and not (shared_only and None in (c.before, c.after))]


def flat(tables: Mapping[str, Mapping[str, object]], names: set[str]) -> dict[str, str]:
    """The rows of the named workflows, as `workflow/row`."""
    return {f"{name}/{row}": str(value) for name in sorted(names) for row, value in tables.get(name, {}).items()}
