import torch
from comfy_api.latest import ComfyAPI, ComfyExtension, io


class Paint(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        inputs = [io.Image.Input("picture"), io.Float.Input("red", default=0), io.Float.Input("blue", default=0)]
        return io.Schema(node_id="Paint", inputs=inputs, outputs=[io.Int.Output(), io.Image.Output()])

    @classmethod
    def execute(cls, picture, red, blue):
        return io.NodeOutput(1, torch.tensor([red, 0, blue]).clamp(0, 1).repeat(*picture.shape[:3], 1))


class Branches(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        options = [
            io.DynamicCombo.Option("plain", []),
            io.DynamicCombo.Option("misread", [io.Int.Input("amount", default=2, min=1, max=4)]),
            io.DynamicCombo.Option("divided", [io.Int.Input("by", default=2, min=0, max=4)]),
            io.DynamicCombo.Option("unfed", [io.Custom("NOBODY_MAKES_THIS").Input("thing")]),
        ]
        inputs = [io.DynamicCombo.Input("mode", options=options)]
        return io.Schema(node_id="Branches", inputs=inputs, outputs=[io.Int.Output()])

    @classmethod
    def execute(cls, mode):
        if mode["mode"] == "misread":
            return io.NodeOutput(mode["ammount"])
        return io.NodeOutput(8 // mode.get("by", 1))


class Extension(ComfyExtension):
    async def on_load(self):
        inputs = [
            {"new_id": "picture", "old_id": "image"},
            {"new_id": "red", "old_id": "amount"},
            {"new_id": "blue", "set_value": 1.0},
        ]
        register = ComfyAPI().node_replacement.register
        await register(io.NodeReplace("Paint", "OldPaint", ["amount"], inputs, [{"new_idx": 1, "old_idx": 0}]))
        await register(io.NodeReplace("NeverWritten", "Retired"))

    async def get_node_list(self):
        return [Paint, Branches]


async def comfy_entrypoint():
    return Extension()
