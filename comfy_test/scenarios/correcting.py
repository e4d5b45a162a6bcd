"""The ways to correct a stored run, which the command line and the web app share."""

from __future__ import annotations

import shutil

from comfy_test.errors import ConfigError
from comfy_test.scenarios.model.run import FAKE_LABEL, Outcome
from comfy_test.scenarios.plan import match_name
from comfy_test.scenarios.store.corrections import Correction, add_correction
from comfy_test.scenarios.store.runs import RunFolder

VERDICTS = ("passed", "failed", "broken")
MOST_CHARACTERS = 2000


def exclude(run: RunFolder, is_excluded: bool, note: str = "") -> Correction:
    """Take a run out of the dashboard's figures, or put it back."""
    return _add(run, Correction(kind="exclude" if is_excluded else "include", note=note.strip()))


def relabel(run: RunFolder, label: str, note: str = "") -> Correction:
    """Give a run another label, such as the name of the model that really answered."""
    now = run.corrections().run(run.run())
    if now.is_fake:
        raise ConfigError(f"A fake model answered in the run {run.id}, so its label stays '{FAKE_LABEL}'.")
    if not label.strip():
        raise ConfigError("The new label is empty.")
    return _add(run, Correction(kind="relabel", value=label.strip(), earlier=now.label, note=note.strip()))


def overrule(run: RunFolder, key: str, child: str | None, verdict: str, note: str) -> Correction:
    """Give an attempt, or one of its children, another verdict. The note says why."""
    attempts = run.corrections().attempts(run.attempts())
    attempt = attempts[match_name("attempt", key, attempts)]
    children = {each.name: each for each in attempt.children}
    child = child and match_name("child", child, children)
    outcome: Outcome = children[child] if child else attempt
    verdict = match_name("verdict", verdict, VERDICTS)
    if outcome.status in ("skipped", verdict):
        raise ConfigError(f"{attempt.key} is {outcome.status}, so there is no verdict to change to {verdict}.")
    if not note.strip():
        raise ConfigError("A changed verdict needs a note that says why.")
    about = {"attempt": attempt.key, "child": child or None, "take": attempt.take, "note": note.strip()}
    return _add(
        run, Correction.model_validate({"kind": "overrule", "value": verdict, "earlier": outcome.status, **about})
    )


def delete(run: RunFolder) -> None:
    """Delete a run with its evidence and scores. The caller has asked the user first."""
    if run.progress().live:
        raise ConfigError(f"The run {run.id} is in progress. Stop it first.")
    if run.path.is_symlink():
        run.path.unlink()
    else:
        # Delete this file first, so that a half-deleted folder is not listed as a run.
        (run.path / "run.json").unlink()
        shutil.rmtree(run.path)


def _add(run: RunFolder, correction: Correction) -> Correction:
    if len(correction.note) + len(correction.value) > MOST_CHARACTERS:
        raise ConfigError(f"A note and a label may have at most {MOST_CHARACTERS} characters.")
    add_correction(run.path, correction)
    return correction
