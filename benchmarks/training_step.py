"""A training step of each published network: the book's trainer against plain eager PyTorch.

Meant for a GPU. Usage: python benchmarks/training_step.py [NETWORK...]
"""

import copy
import os
import statistics
import sys
import tempfile
import time

import numpy as np
import torch
from fastai.callback.core import Callback

from srbook.batches import PatchSampler
from srbook.hardware import Hardware, find_hardware
from srbook.models.catalogue import build_network
from srbook.pairs import synthetic_pair
from srbook.runs import Recipe
from srbook.training import Objective, train


class Stopwatch(Callback):
    """The time of the last epoch's steps."""

    def before_train(self) -> None:
        self.began = time.perf_counter()

    def after_train(self) -> None:
        self.loss.item()  # waits for the GPU
        self.seconds = time.perf_counter() - self.began


JOBS = {"srcnn": (4, 1, 64, 200), "lapsrn": (8, 3, 32, 60), "dbpn": (8, 3, 32, 12), "san": (8, 3, 32, 12)}
hardware, random = find_hardware(), np.random.default_rng(0)
for name in sys.argv[1:] or JOBS:
    scale, bands, patch, steps = JOBS[name]
    network = build_network(name, scale=scale, bands=bands)
    pairs = [
        synthetic_pair(random.integers(0, 256, (256, 256, bands), dtype=np.uint8), scale) for _ in range(2)
    ]

    eager = Objective(copy.deepcopy(network).to(hardware.device), "l1", Hardware(hardware.device, "float32"))
    adam, times = torch.optim.Adam(eager.parameters(), 1e-4), []
    batch = [
        half.contiguous()
        for half in next(PatchSampler(pairs, patch, device=hardware.device).batches(1, 16, [0]))
    ]
    for _ in range(9):
        began = time.perf_counter()
        loss = eager(*batch)
        loss.backward()
        adam.step()
        adam.zero_grad()
        loss.item()  # waits for the GPU
        times.append(time.perf_counter() - began)
    plain = statistics.median(times[2:])
    del eager, adam, loss

    with tempfile.TemporaryDirectory() as os.environ["SRBOOK_CACHE"]:
        recipe, watch = Recipe(2 * steps, 1e-4, patch=patch, loss="l1", epochs=2), Stopwatch()
        train(network, pairs, pairs[:1], recipe, label=None, callbacks=[watch])
    ours = watch.seconds / steps
    print(
        f"{name} on {hardware}: eager {plain * 1000:.1f} ms, srbook {ours * 1000:.1f} ms, {plain / ours:.1f}x",
        flush=True,
    )
