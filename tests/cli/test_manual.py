"""The manual's links lead somewhere, and it leaves out no verb and no page."""

import re

import click
import pytest

from mpitrace.cli.main import main
from support.paths import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def links(page):
    return [each for each in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in each]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert {readme, *(ROOT / link for link in links(readme))} >= set(PAGES)


def test_every_verb_is_in_the_table_of_commands():
    listed = re.findall(r"(?m)^\| \[?`([a-z][a-z-]+)`", prose(ROOT / "docs/commands.md"))
    assert set(listed) == set(main.list_commands(click.Context(main)))
