import a_module_that_nobody_declares


def test_never_runs():
    assert a_module_that_nobody_declares
