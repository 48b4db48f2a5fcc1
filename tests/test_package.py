import re

import pytest

import dualarray as xp
from docs import reference
from tests.processes import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {page.name: re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()) for page in PAGES}
WITH_PEERS = "torch-and-jax.md"  # make bridges runs its code


def test_importing_and_small_gradients_load_no_compiler():
    program = """
import sys, dualarray as xp
xp.grad(xp.sin)(1.0)
print(sorted({"llvmlite", "cupy", "optree", "platformdirs", "scipy", "dualarray.linalg"} & set(sys.modules)))
"""
    assert python(program) == "[]"


def test_deferred_exports_are_there_from_the_start():
    program = """
import numpy as np, dualarray as xp
assert set(xp.__all__) <= set(dir(xp)) and not hasattr(xp, "missing")
print(xp.grad(np.linalg.norm)(np.array([3.0, 4.0])))
from dualarray import *
"""
    assert python(program) == "[0.6 0.8]"


def test_the_example_checks_its_gradient():
    assert python("from examples.hmlstm import main; main(256)").count("differs from finite differences") == 4


@pytest.mark.parametrize(
    "page", [page for page, examples in EXAMPLES.items() if examples and page != WITH_PEERS]
)
def test_the_examples_in_the_docs_run(page, tmp_path):
    elsewhere = f"import os; os.chdir({str(tmp_path)!r})"  # some write files
    python("\n".join([elsewhere, *EXAMPLES[page]]), PYTHONPATH=str(ROOT), MPLBACKEND="agg")


def test_the_reference_is_up_to_date():
    text = reference.PAGE.read_text(encoding="utf-8")
    assert text == reference.text(), "run make reference"
    assert [name for name in xp.__all__ if not re.search(rf"`(xp\.)?{name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]+\.(?:md|png|svg))(?:#([\w-]+))?\)", page.read_text()):
        assert (page.parent / file).exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / file).read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
