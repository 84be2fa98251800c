"""The renderer, the plane sweep and training steps, beside the PyTorch reference: scenes.py DATA [WORK...]

DATA holds reference/scene.py, reference/baselines.py and data/scenes. Each side runs in a process of its own, on
every core. `pipe` must be built with `--features bench`.
"""

import importlib
import json
import shutil
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import PIPE, row, run

REPEATS = {"renderer": 15, "sweep": 15, "small_step": 15, "full_step": 2}

# ROUND gives each call a key of its own, so that a shared store never answers from an earlier one.
MEASURE = """
source.data.path = "data"
[stage.measure]
uses = "scene.measure"
inputs.data = "data"
with = {{ work = "{work}", repeats = {repeats} }}
env = {{ {variables} }}
"""


def ours(work: str, device: str, data: Path, repeats: int, **variables: str) -> tuple[Any, float]:
    """The report of `scene.measure`, and the MiB that it took."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in "reference/golden", "data/scenes/train/office_table":
            shutil.copytree(data / part, folder / "data" / part)
        variables["ROUND"] = uuid.uuid4().hex
        table = ", ".join(f"{name} = {json.dumps(value)}" for name, value in variables.items())
        (folder / "p.toml").write_text(MEASURE.format(work=work, repeats=repeats, variables=table))
        cost = run([PIPE, "run", "p.toml", "--device", device], folder)
        return json.loads((folder / "outputs/p/measure/report.json").read_text()), cost.mib


def reference(work: str, device: str, data: Path, repeats: int, mode: str) -> float:
    """The median seconds of the work that `scene.measure` times, after warming up.

    The mode `tuned` adds channels-last weights and a fused AdamW to `eager`, and `compiled` adds `torch.compile`.
    """
    sys.path.insert(0, str(data / "reference"))
    torch, scene = importlib.import_module("torch"), importlib.import_module("scene")
    torch.backends.cudnn.benchmark = True
    windows = [scene.load_window(data / "data/scenes/train/office_table", start).to(device) for start in range(13)]
    model = scene.Model(scene.FULL if work == "full_step" else scene.SMALL).to(device)
    if mode != "eager":
        for layer in model.modules():
            if isinstance(layer, torch.nn.Conv3d):
                layer.to(memory_format=torch.channels_last_3d)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=1e-4, fused=mode != "eager" or None)
    if mode == "compiled":
        model.forward = torch.compile(model.forward)
        for name in "render", "loss", "targets":
            setattr(scene, name, torch.compile(getattr(scene, name)))
    step: Callable[[int], object]
    if work == "renderer":
        with torch.no_grad():
            state, target = model(*windows[0].context()), scene.targets(windows[0], model.bounds)

        def step(_: int) -> object:
            grids = [state[name].clone().requires_grad_() for name in ("density_logit", "colour")]
            image = scene.render(*grids, model.bounds, target["origin"], target["direction"], 64)
            torch.stack([part.sum() for part in image.values()]).sum().backward()
            return [grid.grad.cpu() for grid in grids]
    elif work == "sweep":
        baselines, targets = importlib.import_module("baselines"), [scene.targets(w, model.bounds) for w in windows]

        def step(index: int) -> object:
            window, target = windows[index % 13], targets[index % 13]
            rays = tuple(target[name].view(*window.depth.shape, 3) for name in ("origin", "direction"))
            return baselines.sweep(window.context(), rays, model.bounds)
    else:

        def step(index: int) -> object:
            rays, bf16 = (0, device == "cuda") if work == "full_step" else (2048, False)
            return float(scene.train_step(model, optimizer, windows[index % 13], rays, bf16=bf16))

    def timed(index: int) -> float:
        began = time.perf_counter()
        step(index)
        return time.perf_counter() - began

    # cuDNN and the compiler may still be choosing kernels in the first few calls.
    warm_up = 5 if device == "cuda" else 1
    return statistics.median([timed(index) for index in range(warm_up + repeats)][warm_up:])


def theirs(work: str, device: str, data: Path, repeats: int, mode: str = "eager") -> tuple[float, float]:
    """PyTorch's seconds and MiB."""
    cost = run([sys.executable, __file__, "--reference", work, device, data, str(repeats), mode])
    return float(cost.output), cost.mib


def compare(work: str, device: str, peer: str, data: Path, repeats: int) -> dict[str, float]:
    report, pipe_mib = ours(work, device, data, repeats)
    torch_s, torch_mib = theirs(work, peer, data, repeats)
    pipe_s = report["seconds"]
    return dict(pipe_s=pipe_s, torch_s=torch_s, times=torch_s / pipe_s, pipe_mib=pipe_mib, torch_mib=torch_mib)


if __name__ == "__main__":
    if sys.argv[1] == "--reference":
        print(reference(sys.argv[2], sys.argv[3], Path(sys.argv[4]), int(sys.argv[5]), sys.argv[6]))
    else:
        for name in sys.argv[2:] or REPEATS:
            figures = compare(name, "cpu", "cpu", Path(sys.argv[1]).resolve(), REPEATS[name])
            row(name, *(f"{key} {value:.4g}" for key, value in figures.items()))
