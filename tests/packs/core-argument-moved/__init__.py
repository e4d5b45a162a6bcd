from comfy_api.latest import io


class Early:
    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"steps": io.Int.Input("steps", not_yet_there=True)}}


class AlsoEarly(Early):
    pass


NODE_CLASS_MAPPINGS = {"Early": Early, "AlsoEarly": AlsoEarly}
