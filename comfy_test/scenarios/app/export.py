"""Exports attempts, with their scores and captured text, as JSON or CSV."""

from __future__ import annotations

import csv
import io
import json
from typing import Any

from comfy_test.report.visible import visible
from comfy_test.scenarios.app.results import Result, ScoredRun
from comfy_test.scenarios.model.run import Record

Row = dict[str, Any]

_PLAIN = (
    *("run", "label", "section", "test", "attempt", "child", "take", "title", "status", "reason", "flags"),
    *("seconds", "ai_seconds", "scored_take", "comment", "prompt", "overruled_from", "not_applicable"),
)
_NAMED = {"scores": "score", "timers": "timer", "settings": "setting", "facts": "fact", "texts": "text"}
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def rows_of(runs: list[ScoredRun]) -> list[Row]:
    """Return a row for each attempt and each child of an attempt in these runs."""
    rows = []
    for run in runs:
        for result in run.results().every:
            if result.child is None:  # Its children come straight after it.
                record = run.folder.record(result.attempt.key)
            rows.append(_row(result, record))
    return rows


def as_json(rows: list[Row]) -> bytes:
    """Encode the rows as a JSON document."""
    return json.dumps({"schema": 1, "attempts": rows}, ensure_ascii=False, indent=1).encode(errors="replace")


def as_csv(rows: list[Row]) -> bytes:
    """Encode the rows as CSV, with a byte order mark so that Excel reads it as UTF-8."""
    named = dict.fromkeys((group, name) for group in _NAMED for row in rows for name in row[group])
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*_PLAIN, *(_cell(f"{_NAMED[group]}:{name}") for group, name in named)])
    for row in rows:
        flat = row | {"flags": " ".join(flag["name"] for flag in row["flags"])}
        flat["not_applicable"] = " ".join(row["not_applicable"])
        writer.writerow(
            map(_cell, [*(flat[name] for name in _PLAIN), *(row[group].get(name) for group, name in named)])
        )
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    """Escape a value for CSV. A spreadsheet would run a text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = visible(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _row(result: Result, record: Record) -> Row:
    attempt, outcome, review = result.attempt, result.outcome, result.review
    texts: dict[str, list[str]] = {}
    evidence = result.evidence_in(record)
    for each in evidence.texts:
        texts.setdefault(each.name, []).append(each.text)
    return {
        "run": result.run_id,
        "label": result.run.label,
        "section": attempt.section,
        "test": attempt.test,
        "attempt": attempt.number,
        "child": result.child,
        "take": attempt.take,
        **outcome.model_dump(include={"title", "status", "reason", "flags", "seconds", "ai_seconds", "timers"}),
        "scores": review.scores if review else {},
        "scored_take": review.take if review and review.scores else None,
        "comment": review.comment if review else "",
        "not_applicable": review.not_applicable if review else (),
        "overruled_from": outcome.overruled_from,
        "prompt": evidence.prompt or record.prompt,
        "facts": result.run.facts,
        "settings": result.run.settings,
        "texts": {name: "\n\n".join(same) for name, same in texts.items()},
    }
