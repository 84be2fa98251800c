"""Trains a network of one hidden layer. It writes plain files, and makes no call to a tracker."""

import argparse
import json
import math
import random
from pathlib import Path

Point = tuple[float, float, float]


class Network:
    def __init__(self, width: int, rng: random.Random) -> None:
        # For each unit: the weights of x and y, its bias, and its weight in the output.
        self.units = [[rng.gauss(0, 3), rng.gauss(0, 3), rng.gauss(0, 1.5), rng.gauss(0, 0.1)] for _ in range(width)]

    def forward(self, x: float, y: float) -> tuple[float, list[float]]:
        hidden = [math.tanh(a * x + b * y + bias) for a, b, bias, _ in self.units]
        logit = sum(unit[3] * value for unit, value in zip(self.units, hidden, strict=True))
        return 1 / (1 + math.exp(-max(-30, min(30, logit)))), hidden

    def step(self, point: Point, lr: float) -> None:
        x, y, label = point
        chance, hidden = self.forward(x, y)
        for unit, value in zip(self.units, hidden, strict=True):
            inner = (chance - label) * unit[3] * (1 - value * value)
            for index, gradient in enumerate([inner * x, inner * y, inner, (chance - label) * value]):
                unit[index] -= lr * gradient

    def loss_and_accuracy(self, points: list[Point]) -> tuple[float, float]:
        right = [abs(1 - label - self.forward(x, y)[0]) for x, y, label in points]
        return -sum(map(math.log, right)) / len(right), sum(chance > 0.5 for chance in right) / len(right)


def picture(network: Network, points: list[Point]) -> str:
    shapes = []
    for x, y in ((column / 20, row / 20) for column in range(-24, 24) for row in range(-24, 24)):
        fill = "#fde3cc" if network.forward(x + 0.025, y + 0.025)[0] > 0.5 else "#d6e4fa"
        shapes.append(f'<rect x="{x}" y="{y}" width=".06" height=".06" fill="{fill}"/>')
    for x, y, label in points:
        shapes.append(f'<circle cx="{x}" cy="{y}" r=".025" fill="{"#e8710a" if label else "#3b7ddd"}"/>')
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-1.2 -1.2 2.4 2.4">{"".join(shapes)}</svg>'


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("points", type=Path)
    parser.add_argument("--lr", type=float)
    for name in ["--seed", "--width", "--epochs"]:
        parser.add_argument(name, type=int)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    points = [(float(x), float(y), float(z)) for x, y, z in map(str.split, options.points.read_text().splitlines())]
    train, val, network = points[:250], points[250:], Network(options.width, rng)
    with open("curve.jsonl", "w") as curve:
        for epoch in range(1, options.epochs + 1):
            for point in rng.sample(train, len(train)):
                network.step(point, options.lr * (1 - 0.9 * epoch / options.epochs))
            loss, (val_loss, val_acc) = network.loss_and_accuracy(train)[0], network.loss_and_accuracy(val)
            metrics = {"loss": loss, "val_loss": val_loss, "val_acc": val_acc}
            print(json.dumps({"epoch": epoch, **metrics}), file=curve, flush=True)
            print(f"epoch {epoch:3}  loss {loss:.4f}  val_acc {val_acc:.3f}", flush=True)
    Path("metrics.json").write_text(json.dumps(metrics))
    Path("boundary.svg").write_text(picture(network, val))


if __name__ == "__main__":
    main()
