"""How long until +0.3 dB over bicubic? The small network against the paper's SRCNN in plain PyTorch.

Both train on one thread, on the same ground, and are judged on the same validation crops. Times are
processor seconds of training, without validation. Usage: python benchmarks/time_to_gain.py
"""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator

import torch
from fastai.callback.core import Callback
from torch.nn import functional as F

from srbook.batches import PatchSampler
from srbook.evaluation import PSNR_ONLY, score
from srbook.historical.archive import montbard
from srbook.historical.experiments import PROTOCOL
from srbook.historical.study import Study
from srbook.inference import Upscaler
from srbook.models.catalogue import build_network
from srbook.runs import Recipe
from srbook.training import train

TARGET_DB, GIVE_UP_SECONDS = 0.3, 300
os.environ.update(SRBOOK_DEVICE="cpu", SRBOOK_PRECISION="float32")
torch.set_num_threads(1)
study = Study(montbard())
pairs, validation = study.all_training_ground, study.validation_pairs("all years", 24)


def gain(network: torch.nn.Module) -> float:
    means = score({"net": Upscaler(network)}, validation, PROTOCOL, PSNR_ONLY).groupby("model").psnr.mean()
    return means["net"] - means["bicubic"]


def srcnn_progress(rate: float, identity_start: bool, every: int) -> Iterator[tuple[float, float]]:
    network, sampler, seconds = (
        build_network("srcnn", identity_start=identity_start),
        PatchSampler(pairs, 8),
        0.0,
    )
    adam = torch.optim.Adam(network.parameters(), rate)
    for epoch in range(10**6):
        began = time.process_time()
        for lr, hr in sampler.batches(every, 8, [epoch]):
            F.mse_loss(network(lr), hr).backward()
            adam.step()
            adam.zero_grad()
        seconds += time.process_time() - began
        yield seconds, gain(network)


class Stopwatch(Callback):
    seconds = 0.0

    def before_train(self) -> None:
        self.began = time.process_time()

    def after_train(self) -> None:
        self.seconds += time.process_time() - self.began


def small_seconds(seed: int) -> float:
    """The shortest whole run, through the book's trainer, that reaches the target."""
    for steps in range(5, 1000, 5):
        recipe, watch = Recipe(steps, rate=6e-3, batch=8, patch=16, epochs=1, seed=seed), Stopwatch()
        run = train(build_network("plain", seed), pairs, validation, recipe, label=None, callbacks=[watch])
        if gain(run.network) >= TARGET_DB:
            return watch.seconds
    raise RuntimeError("the small network never reached the target")


with tempfile.TemporaryDirectory() as os.environ["SRBOOK_CACHE"]:
    small = statistics.median(small_seconds(seed) for seed in range(3))
print(f"small network: {small:.2f} s (median of three seeds)", flush=True)
for identity_start, every in ((True, 10), (False, 100)):
    limit = GIVE_UP_SECONDS
    for rate in (1e-3, 3e-4, 3e-3, 1e-4):
        progress = srcnn_progress(rate, identity_start, every)
        seconds, reached = next(point for point in progress if point[1] >= TARGET_DB or point[0] > limit)
        limit = min(limit, seconds)  # a rate that is already slower than the best need not finish
        start = "identity" if identity_start else "Glorot"
        print(
            f"SRCNN, {start}, {rate:g}: {reached:+.2f} dB at {seconds:.1f} s, {seconds / small:.0f}x",
            flush=True,
        )
