import re

import pytest

import write_reference
from command import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_reference_is_current_and_every_name_has_a_docstring():
    page = write_reference.page()
    assert page == write_reference.PAGE.read_text(), "run `make docs`"
    assert not re.findall(r".*`: *(?:C\+\+:.*)?$", page, re.MULTILINE)


def anchors(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_named_files_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
    for name in re.findall(
        r"`((?:src|tests|tools|examples|include|python|cmake|benchmarks)/[\w./-]*)`", text
    ):
        assert (ROOT / name).exists(), name
