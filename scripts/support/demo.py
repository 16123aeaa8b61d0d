"""Scores synthetic new stores from known ones with `knnspark classify`, and shows the result."""

import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

from knnspark.synthetic import FEATURES, stores

FOLDER = Path("build/demo")
KNOWN_ROWS, NEW_ROWS = 100_000, 10_000


def main() -> None:
    known, new = stores(KNOWN_ROWS), stores(NEW_ROWS, seed=1, first_id=KNOWN_ROWS)
    truth = new.pop("traffic").set_axis(new["store_id"])
    FOLDER.mkdir(parents=True, exist_ok=True)
    known.to_parquet(FOLDER / "stores.parquet")
    new.to_parquet(FOLDER / "new_stores.parquet")
    print(f"Made {KNOWN_ROWS:,} synthetic stores with a traffic class, and {NEW_ROWS:,} without.")

    command = f"""knnspark classify
        --stored {FOLDER}/stores.parquet --queries {FOLDER}/new_stores.parquet
        --features {",".join(FEATURES)} --label traffic --id store_id
        --output {FOLDER}/scored --mode overwrite --validate 200"""
    print("\n$", command.replace("\n", " \\\n"), end="\n\n", flush=True)
    if status := subprocess.call(shlex.split(command)):
        sys.exit(status)

    shown = ["store_id", *FEATURES, "prediction", "confidence"]
    scored = pd.read_parquet(FOLDER / "scored", columns=shown).set_index("store_id").sort_index()
    print(f"\n{scored.head(10).reset_index().to_string(index=False)}")
    print(f"\n{pd.crosstab(truth, scored['prediction'])}")
    print(f"\n{(truth == scored['prediction']).mean():.1%} match the classes that were held back.")


if __name__ == "__main__":
    main()
