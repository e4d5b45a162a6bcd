"""comfy-test schema"""

import json


def schema() -> None:
    """Print the JSON Schema of comfy-test.toml, for editors."""
    from comfy_test.host.pack.config_schema import config_schema

    print(json.dumps(config_schema(), indent=2))
