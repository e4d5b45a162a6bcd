from hypothesis import given, settings
from hypothesis import strategies as st

from comfy_test.model.signature import Signature, signature_of

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["INT", "COMBO", "*"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["min", "max", "options", "forceInput"]), inner, max_size=3)
    ),
    max_leaves=8,
)


def test_widgets_are_told_from_sockets():
    required = {
        "image": ["IMAGE"],
        "seed": ["INT", {"min": 0}],
        "mode": [["a", "b"]],
        "file": [["x"], {"image_upload": 1}],
    }
    definition = {"input": {"required": required, "optional": {"text": ["STRING", {"forceInput": True}]}}}

    assert [(i.name, i.required, i.widget, i.control, i.choices) for i in signature_of(definition).inputs] == [
        ("image", True, False, False, None),
        ("seed", True, True, True, None),
        ("mode", True, True, False, ("a", "b")),
        ("file", True, True, False, None),
        ("text", False, False, False, None),
    ]


@settings(derandomize=True, max_examples=150)
@given(JSON, JSON)
def test_whatever_a_pack_declares_survives_the_journey_as_json(spec, outputs):
    signature = signature_of({"input": {"required": {"a": spec}, "optional": spec}, "output": outputs})

    assert Signature.model_validate_json(signature.model_dump_json()) == signature
