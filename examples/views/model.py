"""A small view-synthesis model. It learns how far away each row of an image tends to be, and warps the photos by that.

model.py train SCENES WEIGHTS
model.py predict WEIGHTS VIEWS BOUNDS PREDICTIONS
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[np.float64]
Camera = dict[str, Any]

BANDS = 8


def train(scenes: Path) -> Array:
    """The median depth in each band of rows."""
    bands: list[list[Array]] = [[] for _ in range(BANDS)]
    for manifest in sorted(scenes.rglob("manifest.json")):
        for frame in json.loads(manifest.read_text())["frames"]:
            for band, depth in zip(
                bands, np.array_split(np.load(manifest.parent / frame["depth"]), BANDS), strict=True
            ):
                band.append(depth[np.isfinite(depth) & (depth > 0)])
    return np.array([np.median(np.concatenate(band)) for band in bands], dtype=np.float64)


def points_at(camera: Camera, depth: Array) -> Array:
    """Depth is the distance along each pixel's ray, and pixel centres are at integers."""
    rows, columns = np.indices(depth.shape)
    pose = np.array(camera["c2w"])
    directions = (
        np.stack([columns, rows, np.ones_like(rows)], -1) @ (pose[:3, :3] @ np.linalg.inv(camera["intrinsics"])).T
    )
    return np.asarray(pose[:3, 3] + directions / np.linalg.norm(directions, axis=-1, keepdims=True) * depth[..., None])


def colours_at(points: Array, context: list[Camera], folder: Path) -> Array:
    """The mean of the photos that hold each point, or with none, of their nearest edges."""
    total, weights = np.zeros(points.shape), np.zeros((*points.shape[:-1], 1))
    for camera in context:
        photo, pose = np.asarray(Image.open(folder / camera["rgb"])) / 255, np.array(camera["c2w"])
        projected = (points - pose[:3, 3]) @ pose[:3, :3] @ np.transpose(camera["intrinsics"])
        pixel = np.rint(projected[..., :2] / np.maximum(projected[..., 2:], 1e-6))
        held = np.clip(pixel, 0, [photo.shape[1] - 1, photo.shape[0] - 1]).astype(int)
        weight = np.where((held == pixel).all(-1, keepdims=True) & (projected[..., 2:] > 0), 1, 1e-6)
        total += weight * photo[held[..., 1], held[..., 0]]
        weights += weight
    return np.clip(total / weights, 0, 1)


def predict(weights: Array, views: Path, bounds: Array, predictions: Path) -> None:
    for window in json.loads((views / "windows.json").read_text()):
        place = Path(window["scene"], str(window["start"]))
        cameras = json.loads((views / place / "cameras.json").read_text())
        height, width = cameras["image_size"]
        by_row = np.interp((np.arange(height) + 0.5) / height, (np.arange(BANDS) + 0.5) / BANDS, weights)
        depth = np.repeat(by_row[:, None], width, 1)
        points = np.stack([points_at(target, depth) for target in cameras["targets"]])
        # The truth is black where its surface lies outside the box.
        is_in_box = ((bounds[0] <= points) & (points <= bounds[1])).all(-1, keepdims=True)
        rgb = colours_at(points, cameras["context"], views / place) * is_in_box
        (predictions / place).mkdir(parents=True)
        np.save(predictions / place / "rgb.npy", rgb.astype(np.float32))
        np.save(predictions / place / "depth.npy", np.stack([depth, depth]).astype(np.float32))


if __name__ == "__main__":
    if sys.argv[1] == "train":
        np.save(sys.argv[3], train(Path(sys.argv[2])))
    else:
        box = np.array(json.loads(Path(sys.argv[4]).read_text()))
        predict(np.load(sys.argv[2]), Path(sys.argv[3]), box, Path(sys.argv[5]))
