from tests.unit.cli.conftest import cli, pack  # noqa: F401
from tests.unit.host.conftest import home, root  # noqa: F401
