"""`pipe_engine`, against the `pipe` on PATH: python3 -m unittest discover python"""

import csv
import math
import os
import stat
import subprocess
import tempfile
import unittest
from pathlib import Path

import pandas
import pipe_engine

MANIFEST = """
[params]
rate = 5

[stage.train]
matrix = { seed = [1, 2] }
run = "bash train.sh {{ params.rate }} {{ matrix.seed }}"
files = ["train.sh"]
outputs = { metrics = "metrics.json", curve = "curve.csv", model = "model", n = "n.json" }
"""

TRAIN = r"""
echo "{\"acc\": 0.$1$2, \"val/loss\": NaN, \"note\": \"é\"}" > metrics.json
printf 'step,loss,acc\n1,2.5,\n2,nan,0.%s\n' $2 > curve.csv
mkdir -p model; echo $1$2 | tee n.json > model/weights
"""


class Results(unittest.TestCase):
    project: Path

    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.project = Path(scratch.name)
        (cls.project / "p.toml").write_text(MANIFEST)
        (cls.project / "train.sh").write_text(TRAIN)
        for rate in (5, 7):
            cls.pipe("run", "p.toml", "--set", f"rate={rate}")

    @classmethod
    def pipe(cls, *words: str) -> str:
        return subprocess.run(["pipe", *words], cwd=cls.project, check=True, capture_output=True, text=True).stdout

    def setUp(self) -> None:
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.project)

    def test_pandas_takes_the_rows_and_their_names_are_those_of_the_csv(self) -> None:
        frame = pandas.DataFrame(pipe_engine.results("train", sort="metrics.acc"))
        self.assertEqual(list(frame.columns), next(csv.reader(self.pipe("results", "--format=csv").splitlines())))
        self.assertEqual(list(frame["metrics.acc"]), [0.51, 0.52, 0.71, 0.72])
        self.assertEqual(list(frame["params.rate"]), [5, 5, 7, 7])
        self.assertEqual(list(frame["outputs.n"]), [51, 52, 71, 72])
        self.assertEqual(frame["metrics.note"][0], "é")
        self.assertTrue(math.isnan(frame['metrics["val/loss"]'][0]))

    def test_rows_are_chosen_as_on_the_command_line(self) -> None:
        os.chdir("/")
        [best] = pipe_engine.results(
            "train", where="matrix.seed == 1", sort="-metrics.acc", limit=1, columns=["curve.acc"], project=self.project
        )
        self.assertEqual((best["params.rate"], best["curve.acc"]), (7, [0.1]))
        pools = pipe_engine.results(over="seed", sort="params.rate", descending=True, project=self.project)
        self.assertEqual([(pool["n"], pool["outputs.n.mean"]) for pool in pools], [(2, 71.5), (2, 51.5)])

    def test_a_key_gives_its_curve_and_a_read_only_path(self) -> None:
        [row] = pipe_engine.results("train", where="metrics.acc == 0.52")
        first, second = pipe_engine.curve(row["key"], "curve")
        self.assertEqual(first, {"step": 1, "loss": 2.5})
        self.assertTrue(math.isnan(second["loss"]) and second["acc"] == 0.2)
        for weights in (pipe_engine.path(row["key"], "model") / "weights", pipe_engine.path(row["key"], "n")):
            self.assertEqual(weights.read_text(), "52\n")
            self.assertNotIn("w", stat.filemode(weights.stat().st_mode))

    def test_errors_are_raised_and_omissions_are_warned_of(self) -> None:
        with self.assertRaisesRegex(pipe_engine.PipeError, "did you mean `train`") as raised:
            pipe_engine.results("trian")
        self.assertEqual(raised.exception.code, 2)
        with self.assertRaisesRegex(pipe_engine.PipeError, "no stage `--help`"):
            pipe_engine.results("--help")
        with self.assertWarnsRegex(pipe_engine.PipeWarning, "4 rows left out"):
            self.assertEqual(pipe_engine.results(where="metrics.absent > 0"), [])
