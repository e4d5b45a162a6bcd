import pytest


@pytest.mark.scenario(tags="changes-library", prompt="A desert at noon, in pastel.", rubric=[])
def test_save_keeps_the_rest(panel, attempt):
    """Saving a style keeps every other style"""
    before = panel.names()
    if panel.style_for("Ask", attempt.prompt):
        panel.press(panel.card.get_by_role("button", name="Save"))
    assert set(before) <= set(panel.names())
