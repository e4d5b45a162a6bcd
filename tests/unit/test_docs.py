"""The manual against the repository and the real command line."""

import re
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

from comfy_test import load_config
from comfy_test.cli.app import app

ROOT = Path(__file__).parents[2]
INDEX = ROOT / "docs/index.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CLI = typer.main.get_command(app)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


@cache
def tokens_of(page):
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def links_in(page):
    """The file and the anchor of each that stays in the repository."""
    addresses = [token.attrs.get("href") or token.attrs.get("src") for token in tokens_of(page)]
    local = [url for url in map(urlsplit, filter(None, addresses)) if not url.scheme]
    return [((page.parent / url.path).resolve() if url.path else page, url.fragment) for url in local]


def anchors_in(page):
    """As GitHub makes them."""
    tokens = tokens_of(page)
    headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def command_lines_in(page):
    """Each with whether it is whole. One in a sentence may only name a command."""
    for token in tokens_of(page):
        if token.type == "fence":
            yield from ((line, True) for line in re.findall(r"^(?:\$ | *- run: )?comfy-test (.*)", token.content, re.M))
        elif token.type == "code_inline" and token.content.startswith("comfy-test "):
            yield token.content.removeprefix("comfy-test "), False


def complaint_about(line, whole=True):
    alone = re.sub(r"\[.*?\]| [|>]+ .*", "", line)  # Less [optional parts] and what it is piped to.
    words = shlex.split(alone, comments=True)
    # These two act as soon as they are parsed, and the second would write to the shell's start-up file.
    words = [word for word in words if word not in ("--help", "--install-completion")]
    command = CLI
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        if (name := words.pop(0)) not in command.commands:
            return f"No such command: {name}"
        command = command.commands[name]
    try:
        if words or not hasattr(command, "commands"):
            command.make_context("comfy-test", words)
    except typer.Exit:  # --version
        return None
    except typer.TyperException as error:
        said = error.format_message()
        return said if whole or not said.startswith("Missing") else None
    return None


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    links = links_in(page)

    assert [file for file, _ in links if not file.exists()] == []
    assert [f"{file.name}#{anchor}" for file, anchor in links if anchor and anchor not in anchors_in(file)] == []


def test_the_index_lists_every_page():
    assert set(PAGES[1:]) - {INDEX} - {file for file, _ in links_in(INDEX)} == set()


@each_page
def test_command_lines_parse(page):
    complaints = {line: complaint_about(line, whole) for line, whole in command_lines_in(page)}

    assert {line: said for line, said in complaints.items() if said} == {}


@pytest.mark.parametrize(
    "line", ["docker walk", "docker run --lanes a", "docker run --jobs many", "diff one two three", "lint one two"]
)
def test_a_wrong_command_line_would_be_noticed(line):
    assert complaint_about(line)


def test_the_generated_tables_are_current():
    done = subprocess.run([sys.executable, ROOT / "scripts/generate_docs.py", "--check"], capture_output=True)

    assert (done.returncode, done.stderr) == (0, b"")


@each_page
def test_the_source_files_that_a_page_names_exist(page):
    spans = [token.content for token in tokens_of(page) if token.type == "code_inline"]
    paths = [span for span in spans if re.fullmatch(r"(comfy_test|host|runner|model|cli|executors)/[\w./]*", span)]

    assert [path for path in paths if not (ROOT / path).exists() and not (ROOT / "comfy_test" / path).exists()] == []


@each_page
def test_config_examples_load(page, tmp_path):
    blocks = [token.content for token in tokens_of(page) if token.info == "toml" and token.content.startswith("[test")]
    for block in blocks:
        # `sha256 = "..."` stands for a hash.
        (tmp_path / "comfy-test.toml").write_text(block.replace('"..."', f'"{"0" * 64}"'), "utf-8")

        assert load_config(tmp_path / "comfy-test.toml").levels
