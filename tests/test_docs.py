"""The manual against the product: its commands parse, and its options, extras, paths and links exist."""

import ast
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

import texbender
from texbender.apps.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "texbender/mini/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
COMMAND = typer.main.get_command(app)
each_page = pytest.mark.parametrize("page", PAGES, ids=[page.relative_to(ROOT).as_posix() for page in PAGES])


def blocks(page, language):
    return [text for named, text in FENCED.findall(page.read_text("utf-8")) if named == language]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def shell_lines(page):
    return [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]


def subcommand(words):
    """The command that `words` name, and the rest of them."""
    command = COMMAND
    while words and hasattr(command, "commands"):
        command = command.commands[words[0]]
        words = words[1:]
    return command, words


def options_of(command):
    own = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
    return own.union(["--help"], *map(options_of, getattr(command, "commands", {}).values()))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_every_command_parses(page):
    for line in shell_lines(page):
        words = shlex.split(line, comments=True)
        if "texbender" in words:
            command, arguments = subcommand(words[words.index("texbender") + 1 :])
            command.make_context(line, [word for word in arguments if word not in ("[IMAGE", "...]")])


@each_page
def test_every_option_in_the_text_exists(page):
    scripts = "".join(path.read_text("utf-8") for path in [*ROOT.glob("scripts/*.py"), *ROOT.glob("benchmarks/*.py")])
    known = options_of(COMMAND) | set(OPTION.findall(scripts))
    for span in spans(page):
        if span.startswith("texbender "):
            assert set(OPTION.findall(span)) <= options_of(subcommand(span.split()[1:])[0]), span
        elif span.startswith("--"):
            assert set(OPTION.findall(span)) <= known, span


@each_page
def test_every_make_target_extra_and_source_file_exists(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"), re.M)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    for text in (*spans(page), *shell_lines(page)):
        for target in re.findall(r"^make ([\w-]+)", text):
            assert target in targets, text
        for listed in re.findall(r"pip install .*\[([\w,]+)\]", text):
            assert set(listed.split(",")) <= extras.keys(), text
        for path in re.findall(r"(?<![\w./-])\w+/[\w/-]+\.(?:py|toml)\b", text):
            assert (ROOT / path).exists() or (ROOT / "texbender" / path).exists(), text


@each_page
def test_python_examples_use_public_names(page):
    for block in blocks(page, "python"):
        for node in ast.walk(ast.parse(block)):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "texbender":
                assert node.attr in texbender.__all__


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
