"""Real tables, with a fifth of the rows held out, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from knnspark.cli.main import main

SALES = ["Region", "Fresh", "Milk", "Grocery", "Frozen", "Detergents_Paper", "Delicassen"]
SHAPE = ["carat", "depth", "table", "x", "y", "z"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "name", "features", "label"),
    [
        ("classify", "wholesale_customers", SALES, "Channel"),
        ("regress", "diamonds", SHAPE, "price"),
    ],
)
def test_distances_are_scikit_learns(
    spark, plan, public_data, tmp_path, job, name, features, label
):
    rows = pd.read_csv(public_data / f"{name}.csv")
    rows[rows.index % 5 > 0].to_csv(tmp_path / "stored.csv", index=False)
    rows[rows.index % 5 == 0].to_csv(tmp_path / "queries.csv", index=False)
    flags = [f"--{table}={tmp_path / table}.csv" for table in ("stored", "queries")]
    flags += [f"--output={tmp_path}/out", f"--features={','.join(features)}", f"--label={label}"]

    assert main([job, *flags, f"--plan={plan}", "--neighbors-col=why", "--validate=80"]) == 0

    scored, stored = pd.read_parquet(tmp_path / "out"), rows.loc[rows.index % 5 > 0, features]
    scaler = StandardScaler().fit(stored)
    search = NearestNeighbors(algorithm="kd_tree").fit(scaler.transform(stored))
    expected, _ = search.kneighbors(scaler.transform(scored[features]))
    found = [[neighbor["distance"] for neighbor in listed] for listed in scored.why]
    assert len(scored) == len(rows) - len(stored)
    np.testing.assert_allclose(found, expected, atol=1e-12)
