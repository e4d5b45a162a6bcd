"""Static rules for a pack's browser scripts, which share one page with the frontend and every other pack."""

from comfy_test.analysis.javascript.legacy import legacy_imports
from comfy_test.analysis.javascript.report import JavascriptReport, check_javascript

__all__ = ["JavascriptReport", "check_javascript", "legacy_imports"]
