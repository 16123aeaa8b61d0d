import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from knnspark.core import cells
from knnspark.core.index import Index, Recipe
from knnspark.core.tables import Queries
from tests.comparisons import assert_true_neighbors
from tests.searching import make_metric, make_rows, search

families = pytest.mark.parametrize("hashing", ["kmeans", "hyperplane"])


def clustered(rows, width, decay=0.5):
    """Clusters in directions that are not the axes, whose spreads fall as a power of their rank."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(rows, width)) + rng.normal(size=(40, width))[np.arange(rows) % 40]
    turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
    return rng.permutation(points) / np.arange(1, width + 1) ** decay @ turn


def build(stored, hashing="kmeans", threads=1):
    metric = make_metric("euclidean", stored.shape[1])
    return Index.build(make_rows(stored), Recipe(metric, hashing), threads)


@pytest.mark.parametrize("name", ["euclidean", "cosine", "manhattan", "chebyshev"])
@pytest.mark.parametrize(("width", "decay"), [(65, 0), (129, 0.5), (301, 0.1), (400, 1)])
def test_wide_points_are_exact_whether_projected_or_reflected(name, width, decay):
    queries, stored = np.split(clustered(2100, width, decay), [13])
    queries[0] *= 100

    found = search(stored, queries, 5, make_metric(name, width), "kmeans")

    assert_true_neighbors(found, queries, stored, 5, name)


@families
@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev"])
def test_cells_are_pruned_safely_where_pruning_is_keenest(hashing, name):
    queries, stored = np.split(clustered(12_000, 2), [300])

    found = search(stored, queries, 3, make_metric(name, 2), hashing)

    assert_true_neighbors(found, queries, stored, 3, name)


@families
def test_k_may_be_larger_than_a_cell_or_a_slice(hashing):
    queries, stored = np.split(clustered(6000, 24), [3])

    found = search(stored, queries, 2500, make_metric("euclidean", 24), hashing)

    assert_true_neighbors(found, queries, stored, 2500)


@families
def test_large_and_tiny_groups_in_many_batches(hashing, monkeypatch):
    monkeypatch.setattr(cells, "_BATCH", 64 * 50)
    monkeypatch.setattr(cells, "_PAIRS", 30)
    points, rng = clustered(6000, 30), np.random.default_rng(0)
    groups = np.where(rng.random(6000) < 0.7, rng.choice([7, 300], 6000), np.arange(6000) % 600)
    queries, rows = Queries.of(points[:120], groups[:120]), make_rows(points[120:], groups[120:])

    found = search(rows, queries, 4, make_metric("euclidean", 30), hashing)

    allowed = groups[:120, None] == groups[120:]
    assert_true_neighbors(found, points[:120], points[120:], 4, allowed=allowed)


@families
def test_recall_rises_with_reach(hashing):
    queries, stored = np.split(clustered(20_000, 48), [200])
    index = build(stored, hashing)
    kth = index.search(Queries.of(queries), 10).scores[:, -1:]

    recalls = [
        np.mean(index.search(Queries.of(queries, reach=reach), 10).scores <= kth)
        for reach in (0.01, 0.05, 0.1, 0.2, 0.6)
    ]

    assert np.all(np.diff(recalls) > 0)
    assert recalls[-1] > 0.99


@families
def test_an_approximate_answer_depends_only_on_the_rows_and_the_query(hashing):
    queries, stored = np.split(clustered(20_000, 48), [60])
    asked = Queries.of(queries, reach=0.05)
    together = build(stored, hashing).search(asked, 10).scores

    other = build(np.random.default_rng(1).permutation(stored), hashing, threads=3)
    alone = [other.search(asked.take([query]), 10).scores[0] for query in range(60)]

    np.testing.assert_array_equal(alone, together)


def test_a_pickled_index_answers_alike_and_adds_less_than_the_points_take():
    queries, stored = np.split(clustered(20_000, 128).astype(np.float32), [20])
    index = build(stored)

    pickled = pickle.dumps(index)

    found = [each.search(Queries.of(queries), 5).rows for each in (index, pickle.loads(pickled))]
    np.testing.assert_array_equal(*found)
    assert len(pickled) < 1.75 * stored.nbytes


SEARCH = """
import numpy as np
from tests.core.test_cells import *
queries, stored = np.split(clustered(3000, 70), [29])
for name in ("euclidean", "manhattan"):
    found = search(stored, queries, 5, make_metric(name, 70), "kmeans")
    assert_true_neighbors(found, queries, stored, 5, name)
print(cells.tile.HEIGHT)
"""
# The CPU may lack AVX-512. Its tile is run with portable arithmetic, and its instructions compiled.
TALL_TILE = """
import sys
from knnspark.core import cells
for part in ("tile", "axes", "scan", "sieves", "voronoi"):
    sys.modules[f"knnspark.core.cells.{part}"].HEIGHT = 12
cells.tile.SHAPE = cells.tile.Shape(12)
"""
COMPILE = """
import numba
from knnspark.core.cells import tile

@numba.njit("void(f4[:, ::1], u4[::1], f4[:, ::1], f4[:, ::1])")
def multiply(squares, masks, panel, block):
    tile.store_half_squares(squares, 16, panel, block, len(panel))
    tile.store_near_masks(masks, 1, panel, block, len(panel), panel)

print(*multiply.inspect_asm().values())
"""
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")


def run_on(cpu, features, program, cache):
    settings = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": cache}
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, env=os.environ | settings, cwd=root, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cpu", "features", "setup", "height"),
    [
        pytest.param("haswell", "+avx2,+fma", "", 4, marks=on_x86, id="avx2"),
        pytest.param("core2", "+ssse3", "", 2, marks=on_x86, id="ssse3"),
        pytest.param("generic", "", "", 2, id="generic"),
        pytest.param("generic", "", TALL_TILE, 12, id="tall"),
    ],
)
def test_other_cpus_give_the_same_answers(cpu, features, setup, height, tmp_path):
    assert int(run_on(cpu, features, setup + SEARCH, tmp_path)) == height


@pytest.mark.slow
@on_x86
def test_avx512_gets_its_own_instructions(tmp_path):
    lines = run_on("skylake-avx512", "+avx512f,+avx512bw", COMPILE, tmp_path).splitlines()

    for instruction in ("vpmaddwd", "vpmaddubsw"):
        assert sum(instruction in line and "zmm" in line for line in lines) >= 12
