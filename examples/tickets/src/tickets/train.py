"""Fitting classifiers. Each command prints its scores as JSON."""

import json
import sys
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline

from tickets import column


def classifier(c: str, components: str) -> Pipeline:
    return make_pipeline(PCA(int(components), svd_solver="full"), LogisticRegression(C=float(c)))


def tune() -> None:
    """tune TICKETS VECTORS C COMPONENTS: cross-validates on the training tickets."""
    tickets, vectors, c, components = sys.argv[1:]
    scores = cross_val_score(classifier(c, components), np.load(vectors), column(tickets, "team"), cv=3)
    print(json.dumps({"acc": scores.mean()}))


def evaluate(model: Pipeline, features: list[Any], train: str, test: str, seed: int) -> None:
    """Fits on four fifths of the training tickets. One seed picks the same for every model, so that runs pair."""
    (train_features, test_features), teams, test_teams = features, column(train, "team"), column(test, "team")
    chosen, _, chosen_teams, _ = train_test_split(
        train_features, teams, train_size=0.8, stratify=teams, random_state=seed
    )
    model.fit(chosen, chosen_teams)
    recalls = recall_score(test_teams, model.predict(test_features), labels=model.classes_, average=None)
    recall = dict(zip(model.classes_.tolist(), recalls.tolist(), strict=True))
    accuracy = model.score(test_features, test_teams)
    print(json.dumps({"seed": seed, "tickets": len(test_teams), "acc": accuracy, "recall": recall}))


def ours() -> None:
    """ours TRAIN TEST SEED TRAIN_VECTORS TEST_VECTORS C COMPONENTS"""
    train, test, seed, *vectors, c, components = sys.argv[1:]
    evaluate(classifier(c, components), [np.load(path) for path in vectors], train, test, int(seed))


def baseline() -> None:
    """baseline TRAIN TEST SEED: from the tickets' words alone."""
    train, test, seed = sys.argv[1:]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
    evaluate(model, [column(train, "text"), column(test, "text")], train, test, int(seed))
