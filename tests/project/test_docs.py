"""Runs the Python examples of the README and the manual.

The `python` blocks of a page run in order as one script. A comment `# -> text` states something that
the script prints, white space aside. A block that needs an NPU or a cluster is marked `python no-run`.
"""

import re

import pytest

import mindspore_cdist
from tests.support import ROOT, run_python

pytestmark = pytest.mark.cpu


def script_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL))


def without_spaces(text):
    return "".join(text.split())


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if script_of(page)]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_they_say(page, tmp_path):
    script = script_of(page)
    (tmp_path / "example.py").write_text(script)  # The graph compiler reads source from files.
    unread = without_spaces(run_python("example.py", cwd=tmp_path))
    for stated in map(without_spaces, re.findall(r"# -> (.*)", script)):
        assert stated in unread
        unread = unread.partition(stated)[2]


def test_every_public_name_has_an_example():
    page = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("api", "neighbours", "softmin"))
    assert [name for name in mindspore_cdist.__all__ if not re.search(rf"\bmc\.{name}\b", page)] == []


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("kernels/*/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([\w./]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert target.exists() and (not anchor or anchor in anchors), (page.name, path, anchor)
