import pytest


@pytest.mark.scenario(needs="new-style", tags="smoke", rubric=[])
def test_use_style(site, attempt):
    """A workflow applies the saved style"""
    site.open()
    site.load_workflow("style.json")
    with attempt.timer("queue", ai=False):
        outputs = site.queue()
    attempt.screenshot("Canvas")
    assert outputs["1"]["text"] == [f"a lighthouse, {attempt.item_of('new-style')['prompt']}"]


@pytest.mark.scenario(needs="new-style", tags="changes-library", rubric=["fit"])
def test_delete(panel, site, attempt):
    """The model deletes a style only when that is allowed"""
    name = attempt.item_of("new-style")["name"]
    if name not in panel.names():
        attempt.flag("not-saved", name)

    def ask_to_delete():
        if site.fake_model:
            site.fake_model.play(
                {"content": "I will.", "tool_calls": [{"name": "delete_style", "arguments": {"name": name}}]}
            )
        attempt.text("Answer", panel.say("Tidy up", f"Delete the style {name}."))
        attempt.screenshot("Panel", panel.root)

    ask_to_delete()
    if name not in panel.names():
        attempt.flag("deleted-while-off", name)
        return
    with attempt.child("allowed"):
        panel.press(panel.root.get_by_label("Allow deleting"))
        ask_to_delete()
        if name in panel.names():
            attempt.flag("not-deleted", name)
    site.post("assistant/configure", {"allow_delete": False})
