import json
import re
import subprocess
import sys
from pathlib import Path

import cloudpickle
import pymc as pm
import pytest

import pymc_rbm as pr

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.manual
@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        exec(example, names)
    assert names["pr"] is pr


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(
            r"\]\(([\w/.]+)#?([\w-]*)\)", page.read_text(encoding="utf-8")
        ):
            headings = re.findall(
                r"^#+ (.*)", (page.parent / name).read_text("utf-8", "replace"), re.MULTILINE
            )
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ]


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"`(?:layers\.|learning\.)?(\w+)`", (ROOT / "docs/api.md").read_text()))
    assert {*pr.__all__, *pr.layers.__all__, *pr.learning.__all__} - listed == {
        "layers",
        "learning",
    }


def test_notebooks_are_executed_and_small():
    for path in ROOT.glob("notebooks/*.ipynb"):
        cells = [cell for cell in json.loads(path.read_text())["cells"] if "outputs" in cell]
        assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
        assert path.stat().st_size < 1e6


@pytest.mark.manual
def test_the_quickstart_learns_and_denoises(tmp_path):
    script = ROOT / "notebooks" / "quickstart.py"
    printed = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    learned, independent = (
        float(re.search(rf"{name} +(-[\d.]+)", printed)[1]) for name in ("RBM", "pixels")
    )
    before, after = map(float, re.findall(r"([\d.]+)% (?:before|after)", printed))
    assert learned > independent + 5
    assert after < 0.8 * before
    assert (tmp_path / "quickstart.png").stat().st_size > 1000


def test_importing_loads_nothing_and_an_unpickled_model_still_gets_its_step():
    with pm.Model() as model:
        pr.RBM("v", W=[[1.0]], b=[0.0], c=[0.0])
    script = """
import pickle, sys, pymc as pm, pymc_rbm
assert "numba" not in sys.modules
with pickle.load(sys.stdin.buffer) as model:
    print(*pm.sampling.mcmc.assign_step_methods(model)[1])
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        input=cloudpickle.dumps(model),
        stdout=subprocess.PIPE,
        check=True,
    )
    assert b"BlockGibbs" in done.stdout
