"""Whether the source compiles on the lane's Python, with advice on portability."""

from comfy_test.analysis.syntax import check_syntax
from comfy_test.runner.levels import Bench


def run(bench: Bench) -> None:
    bench.session.report_all(check_syntax(bench.session.source))
