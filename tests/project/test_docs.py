"""Runs the Python examples of the README and the manual.

The `python` blocks of a page run in order as one script. A comment `# -> text` states something that
the script prints, white space aside. A block that needs an NPU or a cluster is marked `python no-run`.
"""

import doctest
import inspect
import re

import mindspore as ms
import pytest

import mindspore_cdist
from tests.support import ROOT, run_python

pytestmark = pytest.mark.cpu


def script_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL))


def without_spaces(text):
    return "".join(text.split())


MARKDOWN = "*.md", "docs/*.md", "kernels/*/*.md", "ops/*/*.md", "tests/*/*.md"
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
    page = "".join(
        (ROOT / f"docs/{name}.md").read_text() for name in ("api", "neighbours", "softmin", "distributed")
    )
    assert [name for name in mindspore_cdist.__all__ if not re.search(rf"\bmc\.{name}\b", page)] == []


FUNCTIONS = [each for name in mindspore_cdist.__all__ if callable(each := getattr(mindspore_cdist, name))]


def run_example(function):
    """Returns how many lines were run, and how many of those failed."""
    names = {"ms": ms, "mc": mindspore_cdist}
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(function), names, function.__name__, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    return attempted, failed


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_docstring_example(function, tmp_path, monkeypatch):
    """That of sharded_nearest runs in tests/distributed."""
    monkeypatch.chdir(tmp_path)
    attempted, failed = run_example(function)
    assert attempted and not failed


def test_every_link_leads_somewhere():
    for page in [page for glob in MARKDOWN for page in ROOT.glob(glob)]:
        for path, anchor in re.findall(r"\]\((?!http)([\w./]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert target.exists() and (not anchor or anchor in anchors), (page.name, path, anchor)
