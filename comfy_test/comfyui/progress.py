"""One prompt's course, from the messages on the WebSocket. Custom hooks get it from `execute_workflow`."""

from __future__ import annotations

from dataclasses import dataclass, field

from comfy_test.model.workflow import Json


@dataclass
class Progress:
    prompt_id: str
    outputs: dict[str, Json] = field(default_factory=dict)
    runs: set[str] = field(default_factory=set)
    cached: set[str] = field(default_factory=set)
    blocked: list[Json] = field(default_factory=list)
    """Messages of an ExecutionBlocker: the user is shown an error, yet the prompt goes on and succeeds."""
    error: Json | None = None
    node_id: str | None = None
    """The node that began last."""
    finished: bool = False

    def take(self, message: Json) -> str | None:
        """Returns a node's id if the message says that it has begun."""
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
        """The server's own record, which holds even if messages were lost."""
        status = entry.get("status") or {}
        for kind, data in status.get("messages", ()):
            self.take({"type": kind, "data": data})
        if status.get("status_str") != "success" and self.error is None:
            self.error = {"exception_type": "Error", "exception_message": "ComfyUI's history records a failure"}
        self.finished = True

    @property
    def has_error(self) -> bool:
        return self.error is not None

    @property
    def status(self) -> str:
        return "error" if self.has_error else "success"

    def did_run(self, node_id: str) -> bool:
        return str(node_id) in self.runs

    def was_cached(self, node_id: str) -> bool:
        return str(node_id) in self.cached

    def was_executed(self, node_id: str) -> bool:
        """Whether it has an output in this run, by running or from the cache."""
        return self.did_run(node_id) or self.was_cached(node_id)

    def get_error_message(self) -> str | None:
        return str(self.error.get("exception_message", "")).strip() if self.error else None
