"""Tracks one prompt through the messages on the WebSocket. Custom hooks get the result from `execute_workflow`."""

from __future__ import annotations

from dataclasses import dataclass, field

from comfy_test.model.workflow import Json


@dataclass
class Progress:
    """The state of one prompt: which nodes ran, what they showed, and whether the prompt has ended or failed."""

    prompt_id: str
    outputs: dict[str, Json] = field(default_factory=dict)
    runs: set[str] = field(default_factory=set)
    cached: set[str] = field(default_factory=set)
    blocked: list[Json] = field(default_factory=list)
    """The messages of each ExecutionBlocker. The user sees an error, but the prompt goes on and succeeds."""
    error: Json | None = None
    node_id: str | None = None
    """The id of the node that started last."""
    finished: bool = False

    def take(self, message: Json) -> str | None:
        """Update the state from a WebSocket message. Return a node's id if the message says that it started."""
        data = message.get("data")
        if not isinstance(data, dict) or data.get("prompt_id") != self.prompt_id:
            return None
        match message.get("type"):
            case "executing" if data.get("node") is None:
                self.finished = True  # Unlike execution_success, this comes once the history is written.
            case "executing":
                self.node_id = str(data["node"])
                self.runs.add(self.node_id)
                return self.node_id
            case "executed" if data.get("output") is not None:
                self.outputs[str(data.get("node"))] = data["output"]
            case "execution_cached":
                self.cached.update(map(str, data.get("nodes", ())))
            case "execution_error" if data.get("exception_type") == "ExecutionBlocked":
                self.blocked.append(data)
            case "execution_error":
                self.error = data
            case "execution_interrupted":
                self.error = {**data, "exception_type": "Interrupted", "exception_message": "the run was interrupted"}
        return None

    def take_history(self, entry: Json) -> None:
        """Update the state from the prompt's history entry, which is complete even if messages were lost."""
        status = entry.get("status") or {}
        for kind, data in status.get("messages", ()):
            self.take({"type": kind, "data": data})
        if status.get("status_str") != "success" and self.error is None:
            self.error = {"exception_type": "Error", "exception_message": "ComfyUI's history records a failure"}
        self.finished = True

    @property
    def has_error(self) -> bool:
        """Whether the prompt failed or was interrupted."""
        return self.error is not None

    @property
    def status(self) -> str:
        """The prompt's status as a word: `error` or `success`."""
        return "error" if self.has_error else "success"

    def did_run(self, node_id: str) -> bool:
        """Return whether the node started in this prompt, and was not taken from the cache."""
        return str(node_id) in self.runs

    def was_cached(self, node_id: str) -> bool:
        """Return whether the server took the node's output from its cache."""
        return str(node_id) in self.cached

    def was_executed(self, node_id: str) -> bool:
        """Return whether the node either ran in this prompt or was taken from the cache."""
        return self.did_run(node_id) or self.was_cached(node_id)

    def get_error_message(self) -> str | None:
        """Return the message of the exception that ended the prompt, or None if there was none."""
        return str(self.error.get("exception_message", "")).strip() if self.error else None
