"""Prints points of two spirals, each as x, y and its spiral: data.py NOISE"""

import math
import random
import sys

rng = random.Random(0)
for index in range(400):
    label, radius = index % 2, math.sqrt(rng.uniform(0.01, 1))
    angle = 6.5 * radius + math.pi * label
    x, y = (radius * wave(angle) + rng.gauss(0, float(sys.argv[1])) for wave in (math.cos, math.sin))
    print(f"{x:.4f} {y:.4f} {label}")
