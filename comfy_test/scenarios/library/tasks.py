"""The tasks that are built in."""

from __future__ import annotations

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from comfy_test.model.finding import counted
from comfy_test.scenarios.library.folders import SettingsFiles
from comfy_test.scenarios.library.keeper import Keeper
from comfy_test.scenarios.model.ledger import USER, whose
from comfy_test.scenarios.model.run import TaskResult


def run_built_in(name: str, keeper: Keeper, known: Path | None, named: Collection[str] = ()) -> TaskResult:
    before = keeper.ledger
    match name:
        case "put-back":
            keeper.put_back()
            text = "Your library and settings " + ("were live already." if before.at_rest else "are back.")
        case "put-settings-back":
            keeper.put_settings_back()
            text = "Your settings " + ("were live already." if before.settings_of == USER else "are back.")
        case "load-known":
            assert known is not None
            keeper.load_known(known)
            text = "The known library is live. The put-back task returns yours."
        case "back-up":
            backup = keeper.back_up(f"{whose(before.live)}, backed up on request")
            keeper.unpin()
            return TaskResult(ok=True, text=f"The backup {backup} holds {whose(before.live)}.", data={"backup": backup})
        case "clean-up":
            deleted, staying = keeper.clean_up(named)
            lines = [f"The backup {id} stays: it may hold the only copy of {held}." for id, held in staying.items()]
            if staying:
                lines.append(f"To delete those too, run this task with: --delete {','.join(map(str, staying))}")
            text = "\n".join([f"Deleted {counted(deleted, 'backup')} of the pack's.", *lines])
        case _:
            return _report(keeper)
    return TaskResult(ok=True, text=text)


def _report(keeper: Keeper) -> TaskResult:
    ledger, settings = keeper.ledger, keeper.settings
    data: dict[str, Any] = {
        "live": ledger.live,
        "contents": keeper.shelf.contents(),
        "backups": [{**each.model_dump(), "ours": keeper.is_ours(each)} for each in keeper.shelf.backups()],
        "settings_of": ledger.settings_of,
        "settings": settings.shown() if isinstance(settings, SettingsFiles) else settings.read_settings(),
    }
    lines = [
        f"Live: {whose(ledger.live)}",
        f"Contents: {json.dumps(data['contents'], ensure_ascii=False)}",
        f"Backups: {len(data['backups'])}",
        *(f"  {b['id']}  {'pinned' if b['pinned'] else 'loose '}  {b['note'] or ''}".rstrip() for b in data["backups"]),
        f"Settings ({'yours' if ledger.settings_of == USER else 'not yours'}): "
        + json.dumps(data["settings"], ensure_ascii=False),
    ]
    return TaskResult(ok=True, text="\n".join(lines), data=data)
