from comfy_api.latest import ComfyExtension, io


class Modern(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema(node_id="Modern", inputs=[io.Image.Input("image")], outputs=[io.Image.Output()])

    @classmethod
    def execute(cls, image):
        return io.NodeOutput(1 - image)


class Extension(ComfyExtension):
    async def get_node_list(self):
        return [Modern]


async def comfy_entrypoint():
    return Extension()
