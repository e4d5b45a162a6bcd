from comfy_test import TestError, VerificationError, WorkflowError


def variable(name):
    return {"1": {"class_type": "HouseVariable", "inputs": {"name": name}}}


def raises(kind, function, argument):
    try:
        function(argument)
    except kind:
        return True
    return False


def run(ctx):
    lines = []
    ctx.server.add_log_listener(lines.append)
    first, again = (ctx.api.execute_workflow(variable("FROM_CONFIG")) for _ in range(2))
    failed = ctx.api.execute_workflow(variable("RAISE"))
    ctx.server.remove_log_listener(lines.append)

    assert (first.status, first.outputs, first.did_run("1")) == ("success", {"1": {"text": ["config"]}}, True)
    assert again.was_cached("1")
    assert (failed.has_error, failed.get_error_message()) == (True, "asked to raise")
    assert "FROM_CONFIG is config" in lines
    assert ctx.api.get_history(first.prompt_id)["status"]["completed"]
    assert raises(WorkflowError, ctx.api.validate_prompt, {"1": {"class_type": "HouseVariable", "inputs": {}}})
    assert raises(VerificationError, ctx.api.verify_nodes, ["Absent"])
    assert {"HouseVariable", "KSampler"} <= set(ctx.registered_nodes)
    assert (ctx.node_dir / "tests/check.py").is_file()
    assert (ctx.paths.custom_nodes_dir / ctx.config.name).is_dir()
    assert ctx.server.get_import_errors() == []
    assert ctx.with_updates(novram=True).novram
    (ctx.output_base / "from-the-hook.txt").write_text(ctx.comfyui_version)
    ctx.log("the hook saw all that it expected")
    raise TestError("and then it objected", details="on purpose")
