"""The arithmetic of target codes, blends and learned metrics."""

import numpy as np
import pytest
from scipy import sparse

from knnspark.core import target_codes
from knnspark.core.blends import between, between_on_globe
from knnspark.core.projection import MAX_CATEGORY_VALUES, MAX_COMPONENTS, Projection, binned
from knnspark.core.target_codes import ALL_FOLDS, FOLDS, SMOOTHING_ROWS


def test_a_code_is_the_smoothed_mean_of_the_other_folds():
    random = np.random.default_rng(0)
    values, folds = random.integers(0, 4, 50), random.integers(0, FOLDS, 50)
    labels = random.normal(size=50)
    counts, sums = np.zeros((4, FOLDS)), np.zeros((4, FOLDS, 1))
    np.add.at(counts, (values, folds), 1)
    np.add.at(sums, (values, folds, 0), labels)

    codes = target_codes.smoothed_means(counts, sums)

    for value, fold in np.ndindex(5, ALL_FOLDS + 1):
        known = [*labels[(values == value) & (folds != fold)], *[labels.mean()] * SMOOTHING_ROWS]
        assert codes[value, fold, 0] == pytest.approx(np.mean(known))


@pytest.mark.parametrize(
    ("sizes", "coded"),
    [([9], [0]), ([9, 1], [1]), ([5, 9, 1], [0, 1, 2]), (range(40), range(8, 40))],
)
def test_which_classes_get_a_column(sizes, coded):
    assert list(target_codes.coded_classes(np.array(sizes))) == list(coded)


def test_sparse_rows_blend_as_dense_ones_do():
    starts, ends, steps = np.array([[0, 0.7, 4]]), np.array([[8, 0.7, 0]]), np.array([0.25])

    blended = between(sparse.csr_matrix(starts), sparse.csr_matrix(ends), steps)

    assert blended.toarray().tolist() == between(starts, ends, steps).tolist() == [[2, 0.7, 3]]


def test_places_blend_across_the_date_line():
    starts, ends = np.array([[0.0, 178]] * 2), np.array([[4.0, -178]] * 2)

    assert between_on_globe(starts, ends, np.array([0.25, 0.75])).tolist() == [[1, 179], [3, -179]]


def test_a_rare_amount_is_told_from_a_common_one():
    bins = binned(np.array([0.0] * 90 + [5.0] * 10))

    assert len(set(bins[:90])) == 1
    assert bins[0] not in bins[90:]


@pytest.mark.parametrize("unit", [1, 1e-20])
def test_directions_count_as_the_labels_say(unit):
    random = np.random.default_rng(0)
    numbers = np.c_[random.normal(size=(300, 2)), np.full(300, 0.7)] * unit
    telling, idle = random.choice(["a", None], (2, 300))
    classes = (numbers[:, 0] > 0) + 2 * (telling == "a")

    projection = Projection.learn(numbers, [list(telling), list(idle)], classes)

    moves = np.diag([unit, unit, unit, 1, 1])
    signal, noise, constant, category, idle_category = np.linalg.norm(
        projection(moves) - projection(0 * moves), axis=1
    )
    assert signal > 3 * noise
    assert category > 3 * idle_category
    assert constant == 0


def test_wide_rows_are_reduced_and_no_batch_changes_a_bit():
    random = np.random.default_rng(0)
    numbers, names = random.normal(size=(150, 200)), [f"n{i}" for i in range(150)]
    projection = Projection.learn(numbers, [names], numbers[:, 0] > 0)
    points = np.c_[random.normal(size=(600, 200)), random.integers(-1, MAX_CATEGORY_VALUES, 600)]

    projected = projection(points)

    assert projection.matrix.shape == (200 + MAX_CATEGORY_VALUES, MAX_COMPONENTS)
    assert np.array_equal(projected[-1:], projection(points[-1:]))


@pytest.mark.parametrize("classes", [[0], [0, 0], [0, 1]])
def test_a_tiny_sample_keeps_the_order_of_distances(classes):
    numbers = np.arange(len(classes), dtype=float)[:, None]

    projected = Projection.learn(numbers, [], np.array(classes))(np.array([[0.0], [1], [3]]))

    near, far = np.abs(projected[1:, 0] - projected[0, 0])
    assert far == pytest.approx(3 * near)
