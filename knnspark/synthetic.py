"""A synthetic table of stores, for the demo, the tests and the benchmarks. No row of it is real."""

import numpy as np
import pandas as pd

# For each product: its median yearly sales, and how their logarithm follows a store's size, its
# leaning to fresh goods, and chance.
PRODUCTS = {
    "Fresh": (8000, 0.2, 0.9, 0.7),
    "Milk": (3500, 0.9, 0.1, 0.5),
    "Grocery": (4800, 1.0, -0.1, 0.4),
    "Frozen": (1500, 0.0, 0.8, 0.8),
    "Detergents_Paper": (900, 1.3, -0.3, 0.7),
    "Delicassen": (900, 0.5, 0.5, 0.8),
}
FEATURES = ["Region", *PRODUCTS]
REGION_SHARES = (0.18, 0.11, 0.71)
TRAFFIC = ("Low", "Moderate", "High")
WRONG_LABEL_SHARE = 0.03


def stores(rows: int, seed: int = 0, first_id: int = 0) -> pd.DataFrame:
    """The columns `store_id`, `FEATURES` and `traffic`: about 60% Low, 30% Moderate, 10% High."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"store_id": np.arange(first_id, first_id + rows, dtype=np.int64)})
    table["Region"] = random.choice([1, 2, 3], rows, p=REGION_SHARES)
    size, freshness = random.standard_normal((2, rows))
    for product, (median, by_size, by_freshness, by_chance) in PRODUCTS.items():
        spread = by_size * size + by_freshness * freshness + by_chance * random.normal(size=rows)
        table[product] = np.ceil(median * np.exp(spread)).astype(np.int64)

    level = _traffic_level(table)
    wrong = random.random(rows) < WRONG_LABEL_SHARE
    level[wrong] = (level[wrong] + random.integers(1, len(TRAFFIC), wrong.sum())) % len(TRAFFIC)
    table["traffic"] = np.array(TRAFFIC, object)[level]
    return table


def _traffic_level(table: pd.DataFrame) -> np.ndarray:
    """Roots and products of sales, so that no plane separates the classes."""
    staples = np.sqrt(table["Milk"] * table["Grocery"])
    perishables = np.sqrt(table["Fresh"] * (table["Frozen"] + table["Delicassen"]))
    visits = np.hypot(staples, perishables) * np.where(table["Region"] == 1, 1.3, 1.0)
    return np.digitize(visits, [10_300, 25_500])
