from types import ModuleType

import pytest

from comfy_test.runner.probe.loading import _LoadObserver

CLASS = "class Spare:\n    INPUT_TYPES, FUNCTION = dict, 'run'\n"


@pytest.mark.parametrize(
    ("rest", "is_lost"),
    [
        ("    RETURN_TYPES = ()", False),
        ("    RETURN_TYPES = ('IMAGE',)", True),
        ("    RETURN_TYPES, OUTPUT_NODE = (), True", True),
        ("    RETURN_TYPES = ()\nNODE_CLASS_MAPPINGS = {'Spare': Spare}", True),
    ],
)
def test_a_class_that_could_never_run_is_no_lost_node(rest, is_lost):
    module = ModuleType("nodes_of_a_pack")
    exec(CLASS + rest, vars(module))

    lost = _LoadObserver._unregistered(None, {module.__name__: module}, [], [])

    assert [each["class_name"] for each in lost] == (["Spare"] if is_lost else [])
