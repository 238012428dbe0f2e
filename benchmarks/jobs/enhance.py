"""`enhance` against geoai-py and opensr-utils, with the same model on the same scan."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count, product
from pathlib import Path
from unittest.mock import patch

from jobs.inputs import write_scan
from jobs.timing import Row, in_turn, seconds, shown
from srbook import enhancement
from srbook.inference import Upscaler

PEERS, TILES = ("geoai-py", "opensr-utils"), (256, 420)


def enhance() -> Iterator[Row]:
    command, numbers = [os.environ["ENHANCE_PEERS"], Path(__file__).with_name("enhance_peer.py")], count()
    as_installed = {name: value for name, value in os.environ.items() if name != "THP_MEM_ALLOC_ENABLE"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    forward, passes = Upscaler._forward, []

    def timed(*arguments: object) -> object:
        passes.append(seconds(lambda: outputs.append(forward(*arguments))))
        return outputs.pop()

    def ours(scan: Path) -> float:
        passes.clear()
        with patch.object(Upscaler, "_forward", timed):
            took = seconds(lambda: enhancement.enhance(scan, scan.with_stem(str(next(numbers))), "gray-x4"))
        shares.append(sum(passes) / took)
        return took

    def theirs(peer: str, tile: int, scan: Path) -> float:
        print(
            json.dumps([peer, tile, str(scan), str(scan.with_stem(str(next(numbers))))]),
            file=child.stdin,
            flush=True,
        )
        return float(child.stdout.readline())

    with (
        subprocess.Popen(command, env=as_installed, **pipes) as child,
        tempfile.TemporaryDirectory() as folder,
    ):
        for side in (700, 2200):
            scan, outputs, shares = Path(folder, "scan.tif"), [], []
            write_scan(scan, side)
            timers = {
                f"{peer}, tile {tile}": partial(theirs, peer, tile, scan)
                for peer, tile in product(PEERS, TILES)
            }
            times = in_turn(timers | {"": partial(ours, scan)}, 3 if side < 1000 else 1)
            mine, best = times.pop(""), min(times, key=times.get)
            job = f"`enhance`, {side} px: {shown(mine)}, {shares[-1]:.0%} in the network"
            yield Row(job, f"{best}: {shown(times[best])}", times[best] / mine, 2)
