"""Choosing k: `tune` against scikit-learn's `GridSearchCV`, on the same folds."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knnspark
from knnspark import reference

from .job import CORES, Job

FOLDS = 5


def tune(job: Job, output: Path) -> None:
    estimator = knnspark.KNNClassifier(featuresCol=list(job.features), labelCol=job.label)
    result = knnspark.tune(estimator, job.read("stored"), k=range(1, job.k + 1), folds=FOLDS)
    output.write_text(json.dumps(result.scores["score"].tolist()))


def grid_search(job: Job, output: Path) -> None:
    points, labels = _rows(job)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        {"kneighborsclassifier__n_neighbors": range(1, job.k + 1)},
        scoring="balanced_accuracy",
        cv=PredefinedSplit(_folds(job)),
        n_jobs=CORES,
        refit=False,
    )
    # Classes as integers, which scikit-learn handles much faster than text.
    search.fit(points, np.unique(labels, return_inverse=True)[1])
    output.write_text(json.dumps(search.cv_results_["mean_test_score"].tolist()))


def draw_folds(job: Job) -> None:
    _folds(job)


def share_right(job: Job, output: Path) -> float:
    """The share of some ks whose score is that of scikit-learn's neighbours under our tie rule."""
    scores = json.loads(output.read_text())
    return float(np.mean([np.isclose(scores[k - 1], s, 1e-9) for k, s in _truth(job).items()]))


@cache
def _truth(job: Job) -> dict[int, float]:
    points, labels = _rows(job)
    recalls: dict[int, list[float]] = {k: [] for k in (1, 2, 5, job.k)}
    for stored, held in PredefinedSplit(_folds(job)).split():
        scaler = StandardScaler().fit(points[stored])
        search = KNeighborsClassifier(job.k).fit(scaler.transform(points[stored]), labels[stored])
        voters = labels[stored][search.kneighbors(scaler.transform(points[held]))[1]]
        for k, found in recalls.items():
            right = labels[held] == [reference.vote(row[:k], np.ones(k)) for row in voters]
            found += [right[labels[held] == name].mean() for name in set(labels)]
    return {k: float(np.mean(found)) for k, found in recalls.items()}


@cache
def _folds(job: Job) -> np.ndarray:
    """Each row's fold in `tune`."""
    folds = np.empty(job.rows("stored"), int)
    for fold, part in enumerate(knnspark.split(job.read("stored"), [1] * FOLDS, job.label)):
        folds[[row.id for row in part.select("id").collect()]] = fold
    return folds


def _rows(job: Job) -> tuple[np.ndarray, np.ndarray]:
    table = job.arrow("stored")
    return job.matrix(table), table[job.label].to_numpy()
