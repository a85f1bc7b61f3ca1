"""The manual's examples run, its links lead somewhere, and it leaves no public name out."""

import argparse
import re

import manual
import pytest
import torch
from manual import PAGES, ROOT
from torch_keel.tools import cli

# Its examples need other packages, so tests/integrations runs them.
LIBRARIES = ROOT / "docs/guide/libraries.md"
TEXT = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("drop_in", [False, True])
def test_the_examples_run(drop_in):
    listed = manual.examples(page for page in PAGES if page != LIBRARIES)
    assert listed
    failed = manual.failures([one for one in listed if ("torch_keel" in one.source) != drop_in])
    assert not failed, "\n".join(f"{place}\n{error}" for place, error in failed.items())


def links(page):
    """Each (file, anchor) in the repository that the page points to."""
    text = re.sub(r"`[^`\n]*`", "", manual.prose(page))
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", text):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", manual.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), f"{path.name} has no #{anchor}"


def test_the_index_lists_every_page():
    listed = {path for path, _ in links(ROOT / "docs/README.md")}
    assert listed >= set(ROOT.glob("docs/*/*.md")) != set()


def undocumented(names, text=TEXT):
    assert names
    return sorted(name for name in names if not re.search(rf"`[^`\n]*(?<![\w-]){name}\b", text))


def test_every_setting_is_documented_and_exists():
    sources = [*ROOT.glob("src/**/*.cpp"), *ROOT.glob("python/**/*.py")]
    setting = r"\b(?:USE_KEEL|KEEL_[A-Z_]+)\b"
    read = {name for path in sources for name in re.findall(f'"({setting})"', path.read_text())}
    page = (ROOT / "docs/reference/settings.md").read_text()
    assert undocumented(read, page) == []
    assert set(re.findall(setting, page)) - read == set()


def test_every_public_name_is_documented():
    assert undocumented(torch.keel.__all__) == []
    assert undocumented(torch.keel.stats()) == []


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_every_option_is_documented(name):
    parser = argparse.ArgumentParser(add_help=False)
    cli.COMMANDS[name].add_arguments(parser)
    options = re.findall(r"--[\w-]+", parser.format_usage())
    assert undocumented([f"keel {name}", *options]) == []
