"""network.py RATE DECAY WIDTH BATCH EPOCHS PREVIOUS: a trial of halving.py. It trains one hidden layer up to EPOCHS."""

import json
import sys
from pathlib import Path

import numpy as np

TRAINING = 1200


def main() -> None:
    (rate, decay), (width, batch, epochs), previous = map(float, sys.argv[1:3]), map(int, sys.argv[3:6]), sys.argv[6]
    digits = np.load("digits.npz")
    images, labels = digits["images"] - 0.3, digits["labels"]
    if previous:
        model = np.load(previous)
        first, second, done = model["first"], model["second"], int(model["epochs"])
    else:
        random = np.random.default_rng(0)
        first, second, done = random.normal(0, 1 / 8, (64, width)), random.normal(0, width**-0.5, (width, 10)), 0
    for epoch in range(done, epochs):
        for rows in np.array_split(np.random.default_rng(epoch).permutation(TRAINING), TRAINING // batch):
            hidden = np.maximum(images[rows] @ first, 0)
            logits = hidden @ second
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            error = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[labels[rows]]) / len(rows)
            first -= rate * (images[rows].T @ (error @ second.T * (hidden > 0)) + decay * first)
            second -= rate * (hidden.T @ error + decay * second)
    guesses = (np.maximum(images[TRAINING:] @ first, 0) @ second).argmax(axis=1)
    np.savez("model.npz", first=first, second=second, epochs=epochs)
    Path("metrics.json").write_text(json.dumps({"acc": (guesses == labels[TRAINING:]).mean()}))


if __name__ == "__main__":
    main()
