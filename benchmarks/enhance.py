"""`srbook enhance` on a large scan: time, memory, and the share spent in the network.

Usage: python benchmarks/enhance.py SIDE... (20000 needs about 2 GB of disk)
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

from srbook.downloads import fetch
from srbook.enhancement import enhance
from srbook.inference import Upscaler
from srbook.rasters import read_image


def write_scan(path: Path, side: int, bands: int = 1) -> None:
    """A real scan, repeated to any size."""
    piece = read_image(fetch("montbard") / "1976.jpg")[1000:5000, 1000:5000]
    place = {"crs": "EPSG:2154", "transform": rasterio.Affine(1, 0, 800_000, 0, -1, 6_730_000)}
    shape = {"width": side, "height": side, "count": bands, "dtype": "uint8"}
    with rasterio.Env(GDAL_CACHEMAX=2**26), rasterio.open(path, "w", tiled=True, **shape, **place) as file:
        for top in range(0, side, 4000):
            for left in range(0, side, 4000):
                part = piece[: side - top, : side - left]
                file.write(
                    np.stack([np.roll(part, n, 0) for n in range(bands)]),
                    window=Window(left, top, *part.shape[::-1]),
                )


if __name__ == "__main__":
    forward, in_network = Upscaler._forward, []

    def timed(*arguments: object) -> np.ndarray:
        began = time.perf_counter()
        output = forward(*arguments)
        in_network.append(time.perf_counter() - began)
        return output

    Upscaler._forward = timed
    for side in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            write_scan(Path(folder, "scan.tif"), side)
            in_network.clear()
            began, processor = time.perf_counter(), time.process_time()
            enhance(Path(folder, "scan.tif"), Path(folder, "large.tif"))
            seconds, processor = time.perf_counter() - began, time.process_time() - processor
            peak, size = (
                resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
                Path(folder, "large.tif").stat().st_size,
            )
        print(
            f"{side} px: {seconds:.1f} s, {sum(in_network) / seconds:.0%} in the network, "
            f"{processor / side**2 * 1e6:.2f} processor s a megapixel, "
            f"peak {peak / 1e6:.2f} GB, file {size / 1e9:.2f} GB",
            flush=True,
        )
