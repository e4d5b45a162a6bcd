"""Compares a workflow's outputs with its goldens. These come from the pack's source, as an install may omit them."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from comfy_test.comfyui.pictures import PICTURE_SUFFIXES, Picture, UnreadablePicture, read_picture, read_strip
from comfy_test.errors import ConfigError
from comfy_test.model.codes import Code
from comfy_test.model.event import GoldenCompared, GoldenVerdict, OutputKept
from comfy_test.model.finding import counted, listed
from comfy_test.model.golden import GOLDENS, MANIFEST, Golden, Manifest, backend_of, folder_of, plain_text
from comfy_test.model.stored import read_stored
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.compare import distance, text_change, text_diff
from comfy_test.runner.workflows.outputs import LONGEST_TEXT

_UPDATE_HINT = "If the change is intended, run with --update-goldens and commit the result."
_CODES: dict[GoldenVerdict, Code] = {
    "differs": "golden-differs",
    "resized": "golden-resized",
    "gone": "golden-output-gone",
    "unreadable": "golden-unreadable",
}


class _Unreadable(Exception):
    def __init__(self, message: str, hint: str = "Restore it from git, or run with --update-goldens.") -> None:
        super().__init__(message)
        self.hint = hint


def compare_goldens(session: Session, workflow: str, outputs: Sequence[OutputKept]) -> list[Evidence]:
    """Compare the outputs of a workflow that ran to its end with its goldens, and return the findings.

    While goldens are being updated, a difference is only a note.
    """
    job = session.job.goldens
    backends = {backend for path in session.source.files if (backend := backend_of(path))}
    if workflow not in job.tolerances or not backends:
        return []
    if job.backend in backends:
        findings = list(_Comparison(session, workflow).findings(outputs))
        return [replace(found, effect="harmless") for found in findings] if job.updating else findings
    if not job.updating:
        message = f"{GOLDENS} has goldens for {listed(sorted(backends))} but not for {job.backend}: none is compared."
        hint = "Run this lane with --update-goldens to store some."
        session.report(Evidence("golden-missing", message, hint, effect="harmless"))
    return []


class _Comparison:
    def __init__(self, session: Session, workflow: str) -> None:
        self._session, self._workflow = session, workflow
        self._folder = folder_of(session.job.goldens.backend, workflow)
        self._tolerance = session.job.goldens.tolerances[workflow]
        self._advice = "The report shows both. " + _UPDATE_HINT
        self._matches = 0

    def findings(self, outputs: Sequence[OutputKept]) -> Iterator[Evidence]:
        try:
            goldens = self._goldens()
        except _Unreadable as error:
            yield Evidence("golden-unreadable", str(error), error.hint, file=f"{self._folder}/{MANIFEST}")
            return
        shown = {(output.node_id, output.position): output for output in outputs}
        for golden in goldens:
            yield from self._compare(golden, shown.pop((golden.node_id, golden.position), None))
        if goldens:
            self._session.events.step(f"{self._workflow}: {self._matches} of {counted(len(goldens), 'golden')} matched")
        if not self._session.job.goldens.updating:
            yield from self._without_golden([output for output in shown.values() if self._can_have_one(output)])

    def _goldens(self) -> tuple[Golden, ...]:
        path = f"{self._folder}/{MANIFEST}"
        if path not in self._session.source.files:
            return ()
        try:
            manifest = read_stored(Manifest, self._file(MANIFEST).read_bytes(), path)
        except ConfigError as error:
            hint = f"Restore it from git, or delete {self._folder} and run with --update-goldens."
            raise _Unreadable(str(error), hint) from None
        if manifest.seed != self._session.job.seed:
            self._advice = (
                f"The golden was made with --seed {manifest.seed}, and this run's seed differs. {_UPDATE_HINT}"
            )
        return manifest.outputs

    def _file(self, name: str) -> Path:
        path = f"{self._folder}/{name}"
        if path not in self._session.source.files:
            raise _Unreadable(f"{path} is named in {MANIFEST}, but is absent or hidden by .gitignore.")
        with (file := self._session.source.root / path).open("rb") as content:
            if content.read(64).startswith(b"version https://git-lfs.github.com/spec/"):
                hint = "Run `git lfs pull`. In CI, check out with `lfs: true`."
                raise _Unreadable(f"{path} is a Git LFS pointer, so nothing can be compared with it.", hint)
        return file

    def _compare(self, golden: Golden, output: OutputKept | None) -> Iterator[Evidence]:
        fields: dict[str, Any] = {}
        """The fields of the event, which the report shows."""
        verdict: GoldenVerdict
        try:
            verdict, what = (self._text if golden.is_text else self._picture)(golden, output, fields)
            message, hint = f"{_label(golden)} {what}.", self._advice
        except _Unreadable as error:
            verdict, message, hint = "unreadable", f"{_label(golden)} is not checked. {error}", error.hint
        if verdict == "differs" and fields.get("amount"):
            hint += " If it is noise, raise `tolerance` under [test.goldens]."
        self._session.events.emit(
            GoldenCompared(
                node_id=golden.node_id, node=golden.node, position=golden.position, verdict=verdict, **fields
            )
        )
        self._matches += verdict == "matches"
        if code := _CODES.get(verdict):
            file = f"{self._folder}/{golden.file}"
            yield Evidence(code, message, hint, node=golden.node, file=file, detail=fields.get("detail"))

    def _text(self, golden: Golden, output: OutputKept | None, fields: dict[str, Any]) -> tuple[GoldenVerdict, str]:
        content = self._file(golden.file).read_bytes()
        try:
            wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            old = plain_text(content.decode("utf-16" if wide else "utf-8"))
        except UnicodeDecodeError:
            raise _Unreadable(f"{self._folder}/{golden.file} is not UTF-8.") from None
        if output and (output.text, output.rest_sha256) == (old, golden.rest_sha256):
            return "matches", ""
        fields["text"] = old[:LONGEST_TEXT]
        if output is None:
            return "gone", "has a golden, but is no longer shown"
        if output.text is None:
            return "differs", "is now a file, and its golden is text"
        if output.text == old:
            return "differs", f"differs from its golden after the first {LONGEST_TEXT:,} characters"
        fields["detail"] = text_diff(fields["text"], output.text)
        return "differs", f"differs from its golden {text_change(old, output.text)}"

    def _picture(self, golden: Golden, output: OutputKept | None, fields: dict[str, Any]) -> tuple[GoldenVerdict, str]:
        try:
            old = read_strip(self._file(golden.file), golden.frames)
        except UnreadablePicture as error:
            raise _Unreadable(f"{self._folder}/{golden.file} can't be read: {error}.") from None
        new = self._picture_in(output)
        if new is None or new.shape != old.shape:
            fields["old"] = self._show(golden, "old", old.frames[0])
            if output is None:
                return "gone", "has a golden, but is no longer shown"
            if new is None:
                return "differs", "is no longer a picture that can be read"
            return "resized", f"is {new.shape}, and its golden is {old.shape}"
        apart = distance(old, new)
        fields |= {"amount": round(apart.amount, 3), "tolerance": self._tolerance}
        if apart.amount <= self._tolerance:
            return "matches", ""
        fields["old"] = self._show(golden, "old", old.frames[apart.frame])
        fields["difference"] = self._show(golden, "difference", apart.map)
        frame = ""
        if golden.frames > 1:
            fields["new"], frame = self._show(golden, "new", new.frames[apart.frame]), f" in frame {apart.frame + 1}"
        share = f"{100 * apart.changed:.3g}% of its pixels changed by more than one level"
        return "differs", (
            f"differs from its golden by {apart.amount:.3g} levels of 255{frame}, "
            f"and the tolerance is {self._tolerance:g}; {share}"
        )

    def _without_golden(self, outputs: Sequence[OutputKept]) -> Iterator[Evidence]:
        for output in outputs:
            self._session.events.emit(
                GoldenCompared(node_id=output.node_id, node=output.node, position=output.position, verdict="missing")
            )
        for node in dict.fromkeys(output.node for output in outputs):
            names = listed((_label(output) for output in outputs if output.node == node), 3)
            hint = (
                "Run with --update-goldens, or set `enabled = false` for the workflow under [test.goldens.workflows]."
            )
            yield Evidence("golden-missing", f"{self._folder} has no golden for {names}.", hint, node=node)

    def _can_have_one(self, output: OutputKept) -> bool:
        return output.text is not None or self._picture_in(output) is not None

    def _picture_in(self, output: OutputKept | None) -> Picture | None:
        if not (output and output.file and output.file.endswith(PICTURE_SUFFIXES)):
            return None
        try:
            return read_picture(Path(self._session.job.places.output, output.file))
        except UnreadablePicture:
            return None

    def _show(self, golden: Golden, role: str, image: Image.Image) -> str:
        """Save an image for the report beside the outputs, so that it is published and pruned with them."""
        path = f"outputs/{self._workflow}/{Path(golden.file).stem}.{role}.png"
        file = Path(self._session.job.places.output, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        image.save(file, "PNG", icc_profile=None)
        return path


def _label(output: Golden | OutputKept) -> str:
    return f"{output.node} (node {output.node_id}) output {output.position}"
