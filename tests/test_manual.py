"""The manual's examples work, and its links lead somewhere."""

import re

import pytest

from support import manual

NEEDS_A_GPU = ("command-line.md", "gpu.md", "migrating.md")
RUN_ELSEWHERE = ("tosa.md",)  # by tests/tosa, in the environment that has Arm's tools


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.gpu] * (page.name in NEEDS_A_GPU))
        for page in manual.PAGES
        if manual.has_examples(page) and page.name not in RUN_ELSEWHERE
    ],
)
def test_examples(page, example_plugin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(example_plugin), prepend=":")
    manual.run_examples(page)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target)
