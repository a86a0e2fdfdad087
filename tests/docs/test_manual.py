"""The manual's links lead somewhere, its examples run, and it names every option."""

import re
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from trnlab.cli import COMMANDS, main

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("infra/**/*.md"))]
KERNEL_PAGES = sorted(ROOT.glob("docs/kernels/*.md"))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    for link in filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline)):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("page", KERNEL_PAGES, ids=lambda page: page.stem)
def test_a_kernel_page_opens_with_an_example_that_launches_it(page):
    from trnlab import sim

    example = next(token.content for token in tokens(page) if token.info == "python")
    with sim.record() as launches:
        try:
            exec(example, {})
        except OSError as error:
            if "from_pretrained" not in example:
                raise
            pytest.skip(f"needs the model hub: {error}")
    assert launches
    assert not any(launch.findings for launch in launches)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_in_the_manual(name):
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    options = [each for each in main.get_command(None, name).params if isinstance(each, click.Option)]
    assert [option.opts[0] for option in options if not re.search(rf"{option.opts[0]}\b", manual)] == []
