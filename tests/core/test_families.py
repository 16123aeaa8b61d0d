import numpy as np
import pytest
from scipy import sparse

from knnspark.core.families import FAMILIES, choose_family
from knnspark.core.inverted import Inverted
from tests.searching import make_metric


def chosen(hashing, points):
    width = points.shape[1]
    return choose_family(hashing, make_metric("euclidean", width), points)


@pytest.mark.parametrize(
    ("filled", "width", "expected"),
    [(7, 7, "tree"), (3, 40, "tree"), (14, 14, "kmeans"), (12, 40, "kmeans"), (3, 300, "kmeans")],
)
def test_auto_weighs_structure_as_well_as_width(filled, width, expected):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(width, filled)))[0]

    assert chosen("auto", rng.normal(size=(3000, filled)) @ axes.T) is FAMILIES[expected]


@pytest.mark.parametrize("hashing", ["auto", *FAMILIES])
def test_sparse_points_always_get_the_inverted_index(hashing):
    assert chosen(hashing, sparse.identity(5, format="csr")) is Inverted
