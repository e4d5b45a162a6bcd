"""Creates the Flask app."""

from __future__ import annotations

from pathlib import Path

from flask import Flask, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from comfy_test.errors import TestError
from comfy_test.scenarios.app import guard
from comfy_test.scenarios.app.rendering import render, stylesheet
from comfy_test.scenarios.app.views import dashboard, lanes, new_run, packs, review, runs
from comfy_test.scenarios.app.workspace import Workspace


def create_app(logs: Path, pack_list: Path) -> Flask:
    """Return the web app for a logs folder. `pack_list` is the file that lists the added packs."""
    app = Flask(__package__)
    app.config["MAX_CONTENT_LENGTH"] = 2**20
    app.extensions["workspace"] = Workspace(logs.expanduser().resolve(), pack_list)
    app.before_request(guard.refuse_foreign_requests)
    app.after_request(guard.confine)
    for view in (packs, new_run, runs, review, dashboard, lanes):
        app.register_blueprint(view.routes)
    app.add_url_rule("/app.css", view_func=stylesheet)
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(TestError, _failed)
    app.register_error_handler(OSError, _failed)
    return app


def _refused(error: HTTPException) -> ResponseReturnValue:
    return _problem(error.code or 500, error.name, error.description or "")


def _failed(error: TestError | OSError) -> ResponseReturnValue:
    return _problem(400, "That can't be done", str(error))


def _problem(status: int, heading: str, message: str) -> ResponseReturnValue:
    if request.accept_mimetypes.best == "application/json":
        return {"error": message}, status
    return render("problem.html", heading=heading, message=message), status
