"""Checks and times a built binary on a card, with no network, within ten minutes. It writes one JSON file.

    PIPE=target/release/pipe python3 benches/gpu/run.py DATA result.json
    PIPE=target/release/pipe python3 benches/gpu/run.py DATA result.json --device wgpu --small

`pipe` must be built with `--features cuda,bench`. DATA holds reference/ and data/scenes. The exit status is 1 if any
part failed, or if the card is an H100 and an aim is missed.
"""

import argparse
import hashlib
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from measure import PIPE, run  # noqa: E402
from scenes import compare, ours, theirs  # noqa: E402

TRAIN = """
source.scenes.path = {scenes}
stage.windows = {{ uses = "scene.windows", inputs.scenes = "scenes" }}
[stage.train]
uses = "scene.train"
inputs = {{ scenes = "scenes", windows = "windows.windows" }}
with = {{ {settings} }}
env.ROUND = "{round}"
"""


def doctor(options: argparse.Namespace) -> object:
    """It also makes the store that later parts share, so that they do not test the card again."""
    folder = Path(tempfile.mkdtemp())
    (folder / "p.toml").write_text('stage.s = { run = "echo > {{ outputs.o }}", outputs.o = "o" }')
    run([PIPE, "run", "p.toml", "--device", "cpu"], folder)
    done = subprocess.run([PIPE, "doctor", "--device", options.device, "--json"], cwd=folder, stdout=subprocess.PIPE)
    found = json.loads(done.stdout)["checks"][-1]
    assert found["status"] == "ok", found
    return found


def golden(options: argparse.Namespace) -> object:
    errors = ours("golden", options.device, options.data, 1)[0]
    assert None not in [*errors["renderer"].values(), *errors["model"].values()], "a value is not finite"
    worst = {name: max(each.values()) for name, each in errors.items()}
    assert worst["renderer"] < 1e-4 and worst["model"] < 1e-3, worst
    return worst


def train_twice(options: argparse.Namespace) -> object:
    full = dict(small_f32="steps = 50", full_bf16="steps = 8, model = 'full', rays = 0, precision = 'bf16'")
    found = {}
    for name, settings in (
        dict(tiny="steps = 3, model = 'tiny', precision = 'bf16'") if options.small else full
    ).items():
        hashes = []
        for index in range(2):
            folder = Path(tempfile.mkdtemp())
            scenes = json.dumps(str(options.data / "data/scenes/train/office_table"))
            (folder / "p.toml").write_text(TRAIN.format(scenes=scenes, settings=settings, round=index))
            run([PIPE, "run", "p.toml", "train", "--fresh", "--device", options.device], folder)
            hashes.append(hashlib.sha256((folder / "outputs/p/train/checkpoint.safetensors").read_bytes()).hexdigest())
        assert hashes[0] == hashes[1], f"two trainings of {name} differ"
        losses = [json.loads(line)["loss"] for line in (folder / "outputs/p/train/log.jsonl").read_text().splitlines()]
        found[name] = dict(sha256=hashes[0], first_loss=losses[0], last_loss=losses[-1])
    return found


def replay(options: argparse.Namespace) -> object:
    folder, device = Path(tempfile.mkdtemp()), ["--device", options.device, "--json"]
    run([PIPE, "init", "--pipelines"], folder)
    sealed = run([PIPE, "run", "phase0.toml", "--profile", "smoke", *device], folder)

    def grades(flags: list[str]) -> list[str]:
        tasks = json.loads(run([PIPE, "verify", *flags], folder).output)["seals"][0]["tasks"]
        return sorted({grade for task in tasks for grade in task["outputs"].values()})

    same = grades(device)
    assert same == ["identical"], same
    return dict(seconds=sealed.wall, replayed=same, replayed_on_the_cpu=grades(["--device", "cpu", "--json"]))


def phase0(options: argparse.Namespace) -> object:
    """From an empty store, so the first run on the card includes its test and every compilation."""
    folder = Path(tempfile.mkdtemp())
    store, profile = folder / "store", ["--profile", "smoke"] if options.small else []
    run([PIPE, "init", "--pipelines"], folder)

    def seconds(device: str) -> float:
        wall = run([PIPE, "run", "phase0.toml", "--fresh", "--store", store, "--device", device, *profile], folder).wall
        for path in [*store.iterdir(), *store.glob("cache/*")]:
            if path.is_dir() and path.name not in ("cache", "devices"):
                shutil.rmtree(path)
        return wall

    return dict(cpu_s=seconds("cpu"), first_s=seconds(options.device), with_kept_kernels_s=seconds(options.device))


def sized(options: argparse.Namespace) -> tuple[str, str, int]:
    """The step to time, PyTorch's device, and the repeats."""
    peer = "cuda" if options.device == "cuda" else "cpu"
    return ("small_step", peer, 1) if options.small else ("full_step", peer, 20)


def renderer(options: argparse.Namespace) -> object:
    _, peer, repeats = sized(options)
    return compare("renderer", options.device, peer, options.data, repeats)


def step(options: argparse.Namespace) -> object:
    work, _, repeats = sized(options)
    return ours(work, options.device, options.data, repeats)[0]


def torch_step(mode: str) -> Callable[[argparse.Namespace], object]:
    def part(options: argparse.Namespace) -> object:
        work, peer, repeats = sized(options)
        return dict(seconds=theirs(work, peer, options.data, repeats, mode)[0])

    return part


def by_kernel(options: argparse.Namespace) -> object:
    """Each kernel's share of a step, slowest first. CubeCL waits for each launch, which adds a little to each."""
    log, steps = Path(tempfile.mkdtemp()) / "profile.log", 3 if options.small else 10
    profiling = dict(CUBECL_DEBUG_LOG=str(log), CUBECL_DEBUG_OPTION="profile-medium")
    ours(sized(options)[0], options.device, options.data, steps - 1, **profiling)
    launches = re.findall(r"^\| ([\d.]+)(ns|µs|ms|s) *\| (\w+)", log.read_text(), re.MULTILINE)
    assert len(launches) >= steps, "the profile is empty"
    # The first two steps also compile and load kernels.
    counted = steps - 2
    times = defaultdict(list)
    for number, unit, name in launches[-counted * (len(launches) // steps) :]:
        times[name].append(float(number) * {"ns": 1e-6, "µs": 1e-3, "ms": 1, "s": 1e3}[unit])
    return [
        dict(kernel=name, launches=round(len(each) / counted, 1), ms=round(sum(each) / counted, 4))
        for name, each in sorted(times.items(), key=lambda item: -sum(item[1]))
    ]


# Each part, and its share of the ten minutes. What one leaves unused goes to the next.
PARTS: dict[str, tuple[Callable[[argparse.Namespace], object], int]] = dict(
    doctor=(doctor, 70),
    golden=(golden, 30),
    train_twice=(train_twice, 60),
    renderer=(renderer, 30),
    step=(step, 25),
    by_kernel=(by_kernel, 20),
    torch_eager=(torch_step("eager"), 25),
    torch_tuned=(torch_step("tuned"), 25),
    replay=(replay, 70),
    phase0=(phase0, 110),
    torch_compiled=(torch_step("compiled"), 125),
)


def aims(parts: dict[str, dict[str, Any]]) -> dict[str, dict[str, object]]:
    """What an H100 should reach. An aim whose part failed is not met."""

    def figure(part: str, name: str) -> float:
        return float(parts.get(part, {}).get("result", {}).get(name, "nan"))

    def at_least(times: float, aim: float) -> dict[str, object]:
        return dict(times_as_fast=None if math.isnan(times) else times, aim=aim, met=times >= aim)

    seconds = figure("step", "seconds")
    return dict(
        same_bytes=dict(met=parts.get("train_twice", {}).get("passed", False)),
        renderer=at_least(figure("renderer", "times"), 10),
        step_against_eager=at_least(figure("torch_eager", "seconds") / seconds, 2),
        step_against_compiled=at_least(figure("torch_compiled", "seconds") / seconds, 1),
        phase0_against_the_cpu=at_least(figure("phase0", "cpu_s") / figure("phase0", "first_s"), 1),
    )


def attempt(name: str, seconds: float, store: str) -> dict[str, Any]:
    """Runs a part in a process group of its own, so that a hung device costs only that part."""
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        command, environment = (
            [sys.executable, *sys.argv, "--part", name],
            os.environ | dict(TMPDIR=scratch, PIPE_STORE=store),
        )
        child = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment, start_new_session=True
        )
        try:
            output, errors = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            output, errors = child.communicate()[0], f"it took more than {seconds:.0f} s"
    outcome = dict(error=errors[-3000:]) if child.returncode else dict(result=json.loads(output))
    return dict(passed=not child.returncode, seconds=round(time.monotonic() - began, 1), **outcome)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("output", type=Path)
    parser.add_argument("--device", default="cuda", choices=["cuda", "wgpu"])
    parser.add_argument(
        "--small", action="store_true", help="a rehearsal, at a size for software Vulkan and with longer limits"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    parser.add_argument("--part", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        print(json.dumps(PARTS[options.part][0](options)))
        return 0
    parts, deadline = {}, time.monotonic()
    with tempfile.TemporaryDirectory() as store:
        for name, (_, share) in PARTS.items():
            deadline += share * (10 if options.small else 1)
            if name in options.only:
                parts[name] = attempt(name, deadline - time.monotonic(), store)
                report = dict(device=options.device, small=options.small, aims=aims(parts), parts=parts)
                options.output.write_text(json.dumps(report, indent=1) + "\n")
    is_h100 = "H100" in parts.get("doctor", {}).get("result", {}).get("message", "")
    misses_an_aim = is_h100 and not options.small and not all(aim["met"] for aim in aims(parts).values())
    return int(misses_an_aim or not all(part["passed"] for part in parts.values()))


if __name__ == "__main__":
    sys.exit(main())
