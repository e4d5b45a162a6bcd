"""comfy-test schema"""

import json


def schema() -> None:
    """Print the JSON Schema of comfy-test.toml, for editors."""
    from comfy_test.host.data import lanes
    from comfy_test.model.config import json_schema

    print(json.dumps(json_schema(lane.key for lane in lanes()), indent=2))
