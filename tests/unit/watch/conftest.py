from tests.unit.cli.conftest import cli, home, pack, root  # noqa: F401
