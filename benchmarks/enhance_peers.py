"""`enhance` against geoai-py and opensr-utils, with the same model on the same scan.

Run it in a separate environment that has srbook and both peers: python benchmarks/enhance_peers.py [SIDE]
"""

import os
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import opensr_utils
from enhance import write_scan
from geoai.inference import predict_geotiff_superres

from srbook.checkpoint import load_model
from srbook.enhancement import enhance

side, model = int(sys.argv[1]) if sys.argv[1:] else 2000, load_model("gray-x4")


def geoai(scan: Path, out: Path, tile: int, overlap: int) -> None:
    options = {"tile_size": tile, "overlap": overlap, "batch_size": 1, "device": "cpu", "verbose": False}
    options |= {
        "output_dtype": "uint8",
        "output_nodata": 0,
        "postprocess_fn": lambda hr: (hr * 255).clip(0, 255),
    }
    predict_geotiff_superres(model, str(scan), str(out), scale=4, **options)


def opensr(scan: Path, out: Path, tile: int, overlap: int) -> None:
    options = {"window_size": (tile, tile), "overlap": overlap, "batch_size": 1, "device": "cpu"}
    opensr_utils.large_file_processing(str(scan), model, factor=4, output_path=str(out), **options).run()


# The peers' overlap is half of what an exact result needs, which favours them.
jobs = {"srbook": lambda scan, out: enhance(scan, out, model)}
jobs |= {
    f"{peer.__name__}, tile {tile}": partial(peer, tile=tile, overlap=16)
    for peer in (geoai, opensr)
    for tile in (256, 420)
}
times: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as quiet:
    write_scan(Path(folder, "scan.tif"), side)
    for repeat in range(3):
        for number, (name, job) in enumerate(jobs.items()):
            began = time.perf_counter(), time.process_time()
            with redirect_stdout(quiet), redirect_stderr(quiet):
                job(Path(folder, "scan.tif"), Path(folder, f"{repeat}-{number}.tif"))
            times[name].append((time.perf_counter() - began[0], time.process_time() - began[1]))
ours = np.median(times["srbook"], axis=0)
for name, taken in times.items():
    wall, processor = median = np.median(taken, axis=0)
    print(f"{name}: {wall:.1f} s, {processor:.1f} processor s; {np.round(median / ours, 2)} times srbook's")
