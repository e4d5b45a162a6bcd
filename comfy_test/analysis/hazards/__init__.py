"""The hazards level, which warns of code that tends to fail on other machines or beside other packs."""

from __future__ import annotations

from comfy_test.analysis.hazards import devices, mutation, packages
from comfy_test.analysis.program.pack import program_of
from comfy_test.analysis.rule import apply_rules
from comfy_test.analysis.source import PackSource
from comfy_test.model.finding import Finding

RULES = (*devices.RULES, *mutation.RULES, *packages.RULES)


def check_hazards(source: PackSource) -> list[Finding]:
    """Return the findings for code that tends to fail on other machines. None of them is an error."""
    return apply_rules(RULES, program_of(source))
