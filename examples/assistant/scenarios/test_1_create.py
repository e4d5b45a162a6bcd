"""The metadata of these tests is in test_1_create.json."""

import json


def test_new_style(panel, site, attempt):
    style = panel.style_for("Ask", attempt.prompt)
    if style:
        with attempt.child("refine"):
            refined = panel.style_for("Refine", attempt.prompt)
            if refined == style:
                attempt.flag("fix-changed-nothing", style["prompt"])
            style = refined
    if not attempt.is_last:
        return
    if style:
        attempt.step("Save it")
        panel.press(panel.card.get_by_role("button", name="Save"))
        if style["name"] not in panel.names():
            attempt.flag("not-saved", panel.error())
    else:
        attempt.note("A stand-in was saved for the later tests.")
        site.post("assistant/save", style := {"name": "Stand-in", "prompt": "watercolour"})
    attempt.attach("style.json", json.dumps(style))
    attempt.produce(style)


def test_from_an_image(panel, site, attempt):
    site.attach_image(panel.root.get_by_label("Reference image"), "reference.png")
    panel.settle()
    panel.style_for("Ask", attempt.prompt)
    assert site.post("assistant/calls", {})[-1]["asked"][-1]["content"][1]["type"] == "image_url"
