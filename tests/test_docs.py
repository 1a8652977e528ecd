"""The manual's Python runs as it is written, and its links lead somewhere."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPET = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.M | re.S)
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)")


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(text_of(page))], ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path, monkeypatch):
    script = ModuleType("snippets")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, script.__name__, script)
    text = text_of(page)
    for snippet in SNIPPET.finditer(text):
        padding = "\n" * text.count("\n", 0, snippet.start(1))  # so tracebacks give the page's line
        exec(compile(padding + snippet[1], page, "exec"), vars(script))
    assert any(not name.startswith("__") for name in vars(script))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in LINK.findall(re.sub(r"(?s)```.*?```", "", text_of(page))):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
