"""The example of sharded_nearest, which is also its quickest test."""

import re

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from tests.distributed.cluster import launch
from tests.support import ROOT

pytestmark = pytest.mark.cpu


def test_sharded_search_votes_as_a_search_of_the_whole_bank_does(tmp_path):
    pixels, digits = load_digits(return_X_y=True)
    bank, queries, bank_digits, query_digits = train_test_split(pixels, digits, random_state=0)
    neighbours = bank_digits[np.argsort(cdist(queries, bank), kind="stable")[:, :5]]
    accuracy = np.mean([np.bincount(votes).argmax() for votes in neighbours] == query_digits)
    for output in launch(ROOT / "examples/sharded_search.py", 2, tmp_path):
        assert float(re.search(r"accuracy: ([\d.]+)", output)[1]) == pytest.approx(accuracy, abs=5e-4)
