import pytest
from pandas.testing import assert_frame_equal
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from knnspark.synthetic import FEATURES, PRODUCTS, stores


def test_the_seed_decides_the_table():
    assert_frame_equal(stores(50, seed=3), stores(50, seed=3))
    assert not stores(50, seed=3).equals(stores(50, seed=4))


def test_sales_are_skewed_and_classes_imbalanced():
    table = stores(20_000, first_id=7)
    assert list(table) == ["store_id", *FEATURES, "traffic"]
    assert table["store_id"].tolist() == list(range(7, 20_007))
    assert (table[list(PRODUCTS)].skew() > 2).all()
    shares = table["traffic"].value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"Low": 0.6, "Moderate": 0.3, "High": 0.1}, abs=0.03)


def test_traffic_can_be_learned_but_not_perfectly():
    known, new = stores(5000), stores(1000, seed=1)
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    model.fit(known[FEATURES], known["traffic"])
    assert 0.85 < model.score(new[FEATURES], new["traffic"]) < 0.97
