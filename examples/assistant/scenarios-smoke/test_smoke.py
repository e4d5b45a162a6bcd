import pytest


@pytest.mark.scenario(rubric=[])
@pytest.mark.parametrize("renderer", ["canvas", "nodes2"])
def test_apply_a_style(site, attempt, renderer):
    """A style of the known library is applied and shown"""
    site.canvas.use_nodes2(renderer == "nodes2")
    style = site.canvas.add_node("AssistantStyle", subject="a barn", style="Woodcut")
    preview = site.canvas.add_node("PreviewAny")
    site.canvas.connect(style, preview)
    site.queue()
    attempt.screenshot("Canvas")
    assert "a barn, black and white woodcut, bold lines" in preview.widgets.values()
