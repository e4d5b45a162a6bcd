"""The least that a Typer app with commands can be. Like comfy-test, it prints its help without rich."""

import typer

app = typer.Typer(add_completion=False, rich_markup_mode=None)
app.command("one")(lambda: None)
app.command("two")(lambda: None)
app()
