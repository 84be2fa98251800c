"""train TICKETS VECTORS C SEED: fits on a random two thirds, and prints its scores on the rest."""

import json
import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import train_test_split

from tickets import column


def main() -> None:
    tickets, vectors, regularisation, seed = sys.argv[1:]
    teams = column(tickets, "team")
    split = train_test_split(np.load(vectors), teams, test_size=1 / 3, stratify=teams, random_state=int(seed))
    train_vectors, test_vectors, train_teams, test_teams = split
    model = LogisticRegression(C=float(regularisation)).fit(train_vectors, train_teams)
    recalls = recall_score(test_teams, model.predict(test_vectors), labels=model.classes_, average=None)
    recall = dict(zip(model.classes_.tolist(), recalls.tolist(), strict=True))
    print(json.dumps({"seed": int(seed), "accuracy": model.score(test_vectors, test_teams), "recall": recall}))
