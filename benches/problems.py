"""The problems on which samplers are compared. All are minimised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import cocoex
import hpo_benchmarks

# The sampler's constants were chosen on TUNING alone.
REPORTED = [
    *(f"bbob/{function}/5" for function in (1, 3, 8, 10, 15, 21)),
    *(f"bbob/{function}/10" for function in (6, 17)),
    "HPOLib/naval_propulsion",
    "HPOLib/protein_structure",
    *(f"HPOBench/{name}" for name in ("car", "phoneme", "vehicle", "segment")),
    "NASBench201/cifar10",
    "NASBench201/imagenet",
]
TUNING = [
    *(f"bbob/{function}/4" for function in (2, 4, 9, 11, 16, 22)),
    *(f"bbob/{function}/8" for function in (7, 13, 18, 20)),
    "HPOLib/parkinsons_telemonitoring",
    "HPOLib/slice_localization",
    *(f"HPOBench/{name}" for name in ("australian", "kc1", "credit_g")),
    "NASBench201/cifar100",
]


@dataclass(frozen=True)
class Dimension:
    """Both ends are included. A choice is one of the places from 0 to `high`."""

    kind: Literal["range", "int", "choice"]
    low: int
    high: int


@dataclass(frozen=True)
class Problem:
    space: list[Dimension]
    loss: Callable[[Sequence[float]], float]
    reseed: Callable[[int], None] = lambda _: None


def bbob(function: int, dimensions: int) -> Problem:
    problem = cocoex.BareProblem("bbob", function, dimensions, 1)
    best = problem.best_value()
    return Problem([Dimension("range", -5, 5)] * dimensions, lambda point: float(problem(list(point)) - best))


def table(bench: hpo_benchmarks.base.BaseHPOBenchmark) -> Problem:
    """Numbers are searched by their place in the table's grid, and names as choices."""
    grid = bench.search_space
    ((metric, direction),) = bench.directions.items()

    def loss(point: Sequence[float]) -> float:
        value = bench({name: grid[name][int(place)] for name, place in zip(grid, point, strict=True)})[metric]
        return float(value if direction == "minimize" else -value)

    space = [Dimension("choice" if bench.param_types[name] is str else "int", 0, len(grid[name]) - 1) for name in grid]
    return Problem(space, loss, bench.reseed)


def load(name: str) -> Problem:
    family, *rest = name.split("/")
    if family == "bbob":
        return bbob(*map(int, rest))
    return table(getattr(hpo_benchmarks, family)(rest[0]))
