"""What people write today: an index built on the driver, broadcast, and asked in a pandas UDF."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import pandas as pd
from pyspark.sql import functions as F
from scipy.spatial import cKDTree

from .job import Job, spark

# (index, queries) -> (row numbers, squared distances)
Ask = Callable[[Any, np.ndarray], tuple[np.ndarray, np.ndarray]]


def kd_tree(job: Job, output: Path) -> None:
    stored = job.read("stored").select(*job.features, job.label).toArrow()
    rows, labels = job.matrix(stored), stored[job.label].combine_chunks().dictionary_encode()
    deviation, k = rows.std(axis=0), job.k
    # On skewed columns, sliding midpoints search faster than SciPy's default medians.
    tree = cKDTree(rows / deviation, balanced_tree=False)
    classes = np.array(labels.dictionary.to_pylist(), object)
    shared = spark().sparkContext.broadcast((tree, labels.indices.to_numpy()))

    @F.pandas_udf("string")  # type: ignore[call-overload]
    def predict(queries: pd.DataFrame) -> pd.Series:
        tree, codes = shared.value
        voters = codes[tree.query(queries.to_numpy(float) / deviation, k)[1]]
        support = (voters[:, :, None] == voters[:, None, :]).sum(axis=2)
        return pd.Series(classes[voters[np.arange(len(voters)), support.argmax(axis=1)]])

    prediction = predict(F.struct(*job.features))
    job.write(job.read("queries").withColumn("prediction", prediction), output)
    shared.destroy()


def faiss_flat(job: Job, output: Path) -> None:
    def build(rows: np.ndarray) -> faiss.Index:
        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(rows)
        return index

    search_vectors(job, output, build, lambda index, queries: index.search(queries, job.k)[::-1])


def search_vectors(job: Job, output: Path, build: Callable[[np.ndarray], Any], ask: Ask) -> None:
    stored = job.read("stored").toArrow()
    built = build(job.matrix(stored))
    shared = spark().sparkContext.broadcast((built, stored["id"].to_numpy()))

    @F.pandas_udf("id array<long>, distance array<float>")  # type: ignore[call-overload]
    def search(vectors: pd.Series) -> pd.DataFrame:
        index, ids = shared.value
        rows, squares = ask(index, np.stack(list(vectors)))
        return pd.DataFrame({"id": list(ids[rows]), "distance": list(np.sqrt(squares))})

    job.write(job.read("queries").withColumn("neighbors", search(*job.features)), output)
    shared.destroy()
