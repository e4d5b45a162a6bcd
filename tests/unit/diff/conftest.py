from tests.unit.cli.conftest import cli  # noqa: F401
from tests.unit.host.conftest import home  # noqa: F401
