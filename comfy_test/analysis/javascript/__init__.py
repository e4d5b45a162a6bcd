"""Static rules for a pack's browser scripts, which share one page with the frontend and every other pack."""

from comfy_test.analysis.javascript.report import JavascriptReport, check_javascript, legacy_imports

__all__ = ["JavascriptReport", "check_javascript", "legacy_imports"]
