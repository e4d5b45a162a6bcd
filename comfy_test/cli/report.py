"""comfy-test report"""


def report() -> None:
    """Render a run's report again, and open it."""
