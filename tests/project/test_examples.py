"""The examples run as their headers say, and achieve what they are for."""

import re

import matplotlib.image
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from tests.support import ROOT, run_python

pytestmark = [pytest.mark.cpu, pytest.mark.slow]

EXAMPLES = ROOT / "examples"
MODES = ("pynative", "graph", "jit")


def figure(output, label):
    return float(re.search(rf"{label}: ([\d.]+)", output)[1])


def run_patched(name, mode, folder):
    assert "mindspore_cdist" not in (EXAMPLES / name).read_text()
    return run_python("-m", "mindspore_cdist", "run", EXAMPLES / name, "--mode", mode, cwd=folder)


@pytest.mark.parametrize("how", MODES)
@pytest.mark.every_version
def test_kmeans_matches_scikit_learn_from_the_same_starts(how, tmp_path):
    output = run_patched("kmeans.py", how, tmp_path)
    pixels = load_digits().data
    starts = np.random.default_rng(0).choice(pixels, (4, 10), replace=False)
    inertias = [KMeans(10, init=start, n_init=1, tol=0).fit(pixels).inertia_ for start in starts]
    assert figure(output, "best inertia") == pytest.approx(min(inertias), rel=1e-4)
    assert figure(output, "its adjusted Rand index") > 0.55


@pytest.mark.parametrize("how", MODES)
def test_metric_learning_separates_the_digits(how, tmp_path):
    output = run_patched("metric_learning.py", how, tmp_path)
    assert figure(output, "test accuracy before") < 0.7
    assert figure(output, "test accuracy after") > 0.93


def test_triplets_separate_the_digits(tmp_path):
    output = run_python(EXAMPLES / "triplets.py", cwd=tmp_path)
    assert figure(output, "test accuracy before") < 0.85
    assert figure(output, "test accuracy after") > 0.95


def test_chamfer_fits_the_knots_and_draws_them(tmp_path):
    output = run_python(EXAMPLES / "chamfer.py", "--picture", "knot.png", cwd=tmp_path)
    assert figure(output, "distance after") < figure(output, "distance before") / 10
    assert matplotlib.image.imread(tmp_path / "knot.png").std() > 0.05


@pytest.mark.parametrize("how", MODES[:2])
def test_pointnet_tells_the_shapes_apart_and_draws_its_groups(how, tmp_path):
    output = run_python(EXAMPLES / "pointnet.py", "--mode", how, "--steps", 100, cwd=tmp_path)
    assert figure(output, "test accuracy before") < 0.6
    assert figure(output, "test accuracy after") > 0.9
    assert matplotlib.image.imread(tmp_path / "groups.png").std() > 0.05


def test_the_force_field_learns_its_forces_and_draws_them(tmp_path):
    output = run_python(EXAMPLES / "crystal.py", cwd=tmp_path)
    assert figure(output, "held-out force error") < figure(output, "spread of the labels") / 5
    assert matplotlib.image.imread(tmp_path / "forces.png").std() > 0.05


def test_colour_transfer_swaps_the_palettes_and_draws_them(tmp_path):
    output = run_python(EXAMPLES / "colour_transfer.py", "--reduce", 5, cwd=tmp_path)
    assert figure(output, "gap after") < figure(output, "gap before") / 10
    assert matplotlib.image.imread(tmp_path / "colours.png").std() > 0.05


@pytest.mark.every_version
def test_the_vector_quantizer_compresses_the_digits(tmp_path):
    output = run_python(EXAMPLES / "vector_quantizer.py", cwd=tmp_path)
    assert figure(output, "codes in use") >= 24
    assert figure(output, "variance explained") > 0.7
