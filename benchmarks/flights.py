"""The figures of docs/flights.md. Real captures come from the data manifest; flights are simulated.

python benchmarks/flights.py calibrate --peer PYTHON    raw to aligned reflectance, beside MicaSense's library
python benchmarks/flights.py sequoia                    the real x4 pair, beside the paper's method
python benchmarks/flights.py accuracy --work DIR        matches and errors against the truth
python benchmarks/flights.py full-size --work DIR       time and peak memory at the paper's frame sizes
python benchmarks/flights.py register --work DIR        one x8 crop, beside SIFT on the full-size crop

`calibrate` and `register` use one thread, as their peers do. Set OPENBLAS_NUM_THREADS=1 for them.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from srbook.crops.calibration import CalibrationOptions, prepare_calibration
from srbook.crops.captures import Capture, read_frame, scan_card
from srbook.crops.pairing import PairOptions, pair_flight, read_pair_table
from srbook.crops.registration import cut_out, find_warp, locate, register_crop, register_two_way
from srbook.crops.warps import pixel_grid, residual, smooth_warp
from srbook.downloads import fetch
from srbook.intervals import mean_interval
from srbook.parallel import process_pool
from srbook.simulate.flight import Flight, simulate_flight
from srbook.simulate.truth import grade_pairs, registration_error, true_warp

# The panel's reflectance, and the pyramid levels with which the library's alignment converges.
REAL = {"rededge-orchard": ((0.67, 0.69, 0.68, 0.61, 0.67), 3), "rededge-mx": (None, 0)}
# Seeds under 100 were used while the pipeline was written. Keep these ones for measuring.
SEEDS = range(9001, 9005)
DATES = ("2018-06-28", "2018-07-15", "2018-07-30", "2018-08-29")
CASES = {
    "flat": {"flat": True},
    "canopy": {},
    "whole-seconds": {"whole_seconds": True},
    "free-running": {"free_running": True},
    "no-panel-clock": {"clock_drift": 0.01},
}
FULL_SIZE = Flight(captures=4, seed=9100, width=1280, dropped=0, panels=("before",))


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median processor time, which for one thread is the time on an idle machine."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return float(np.median(times))


def calibrate(args: argparse.Namespace) -> None:
    cv2.setNumThreads(1)
    for name in args.only or REAL:
        reflectance, levels = REAL[name]
        card = scan_card(fetch(name), multispectral=True)
        calibration = prepare_calibration(card, CalibrationOptions(reflectance))
        (capture,) = (each for each in card if each.name not in calibration.panel_notes)
        paths = {band: frame.path for band, frame in capture.frames.items()}

        def ours(calibration=calibration, paths=paths) -> np.ndarray:  # noqa: ANN001
            frames = {band: read_frame(path) for band, path in paths.items()}
            return calibration.aligned(Capture("", frames)).stack

        results = {"srbook": (ours(), seconds(ours, 5))}
        if args.peer:
            light = ",".join(str(np.pi / calibration.factor(capture, band)) for band in paths)
            script = Path(__file__).with_name("flights_micasense.py")
            with tempfile.TemporaryDirectory() as folder:
                command = [args.peer, script, f"{folder}/stack.npy", str(levels), light, *paths.values()]
                environment = os.environ | {"PATH": f"{args.peer.parent}{os.pathsep}{os.environ['PATH']}"}
                times = [float(subprocess.check_output(command, env=environment)) for _ in range(3)]
                results["library"] = np.load(f"{folder}/stack.npy"), float(np.median(times))
        for method, (stack, took) in results.items():
            residuals = {
                band: round(residual(stack[..., 1], stack[..., i]), 2) for i, band in enumerate(paths)
            }
            valid = (np.isfinite(stack) & (stack != 0)).all(-1).mean()
            print(f"{name} {method}: {took:.2f} s, valid {valid:.1%}, residuals {residuals}", flush=True)


def sequoia(_: argparse.Namespace) -> None:
    card = fetch("sequoia")
    for method in ("refined", "two-way"):
        for crop in (500, 864):
            options = PairOptions(4, crop, 4, method=method, min_valid=0, max_residual=5)
            with tempfile.TemporaryDirectory() as out:
                table = pair_flight(card, card, out, options, CalibrationOptions(uncalibrated=True))
            print(method, crop, table[["status", "residual_px", "valid_share"]].to_numpy().tolist())


def interval(values: pd.Series, flights: pd.Series) -> str:
    return "{:.2f} [{:.2f}, {:.2f}]".format(*mean_interval(values, flights))


def accuracy(args: argparse.Namespace) -> None:
    for case in args.only or CASES:
        graded, true_pairs = [], 0
        for seed, date in zip(SEEDS, DATES, strict=True):
            flight = Flight(16, seed, date=date, width=args.width, lines=2, **CASES[case])
            folder = args.work / f"{case}-{args.width}-{seed}"
            cards = simulate_flight(folder / "cards", flight, progress=None)
            if case == "no-panel-clock":
                for shot in flight.shots["hr"]:
                    if shot.species == "panel":
                        (cards / "hr" / shot.file).unlink()
            shutil.rmtree(folder / "pairs", ignore_errors=True)
            table = pair_flight(cards / "lr", cards / "hr", folder / "pairs", progress=None)
            for row in table[table.status == "rejected"].itertuples():
                print(f"  {seed} {row.name}: {row.reason}")
            graded.append(grade_pairs(flight, read_pair_table(folder / "pairs")))
            true_pairs += len(flight.true_pairs())
        pairs = pd.concat(graded)
        print(
            f"{case}: {pairs.right_match.sum()} of {true_pairs} true pairs kept, {(~pairs.right_match).sum()} wrong; "
            f"median error {interval(pairs.median_error, pairs.folder)} HR px, worst {pairs.median_error.max():.2f}; "
            f"90th percentile {interval(pairs.p90_error, pairs.folder)}; "
            f"residual {pairs.residual_px.mean():.2f} LR px; valid {pairs.valid_share.mean():.1%}",
            flush=True,
        )


def full_size(args: argparse.Namespace) -> None:
    # On Linux a child inherits its parent's peak memory, so the simulation gets a process of its own.
    with process_pool(1) as pool:
        cards = pool.submit(simulate_flight, args.work / "full-size", FULL_SIZE).result()
    out = args.work / "full-size-pairs"
    for workers in (1, 2):
        shutil.rmtree(out, ignore_errors=True)
        command = [shutil.which("srbook"), "pair", cards / "lr", cards / "hr", out, f"--workers={workers}"]
        started = time.perf_counter()
        usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        wall, processor = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
        print(f"{workers} workers: {wall:.0f} s ({processor:.0f} s of processor), peak {peak / 1e9:.2f} GB")
    pairs = grade_pairs(FULL_SIZE, read_pair_table(out))
    print(
        pairs[["right_match", "time_gap_s", "residual_px", "valid_share", "median_error", "p90_error"]].round(
            2
        )
    )


def register(args: argparse.Namespace) -> None:
    for flat in (True, False):
        flight = Flight(captures=1, seed=9200, width=1280, flat=flat, dropped=0, panels=("before",))
        register_one(flight, simulate_flight(args.work / f"register-{flat}", flight))


def register_one(flight: Flight, cards: Path) -> None:
    cv2.setNumThreads(1)
    card = scan_card(cards / "lr", multispectral=True)
    aligned = prepare_calibration(card, CalibrationOptions()).aligned(card[1])
    names = card[1].name, flight.true_pairs()[card[1].name]
    lr, hr, corner = aligned["green"], read_frame(cards / "hr" / names[1]).pixels(), (150, 130)
    grid, fit = pixel_grid(lr.shape)[::4, ::4], locate(lr, hr[..., 1])
    for index, band in enumerate(aligned.bands):
        errors = np.linalg.norm(
            aligned.warps[band][::4, ::4] - true_warp(flight, names[0], grid, index), axis=-1
        )
        print(f"  {band} band against truth: {np.median(errors):.2f} LR px")

    methods = {
        "srbook": lambda: register_crop(lr, hr, locate(lr, hr[..., 1]), corner, 500, 8),
        "two-way": lambda: register_two_way(lr, hr, fit, corner, 500, 8),
    }
    for method, work in methods.items():
        pair = work()
        median, p90 = np.percentile(registration_error(flight, *names, pair.in_lr, pair.in_hr), [50, 90])
        took = seconds(work, 5 if method == "srbook" else 1)
        print(
            f"flat={flight.flat} {method}: {took:.2f} s, error {median:.2f} HR px, 90th percentile {p90:.2f}"
        )
    start = smooth_warp(lambda points: fit(points + corner), (500, 500))
    window = lr[corner[1] :, corner[0] :][:500, :500]
    took = seconds(lambda: find_warp(window, hr, start, locate(lr, hr[..., 1]).zoom, "green"), 5)
    print(f"flat={flight.flat} srbook, finding the warp alone: {took:.2f} s")
    crop = np.ascontiguousarray(cut_out(hr, pair.in_hr, 0)[0][..., 1])
    took = seconds(lambda: cv2.SIFT.create().detectAndCompute(crop, None), 3)
    print(
        f"flat={flight.flat} OpenCV's SIFT on the {crop.size / 1e6:.0f} MP HR crop alone: {took:.2f} s",
        flush=True,
    )


if __name__ == "__main__":
    jobs = {
        job.__name__.replace("_", "-"): job for job in (calibrate, sequoia, accuracy, full_size, register)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--peer", type=Path, help="the Python of an environment with MicaSense's library")
    parser.add_argument(
        "--work", type=Path, default=Path("build/flights"), help="keeps the simulated flights"
    )
    parser.add_argument("--only", nargs="+", help="some of the job's sets or cases")
    parser.add_argument("--width", type=int, default=320, help="of the LR frames, for `accuracy`")
    arguments = parser.parse_args()
    jobs[arguments.job](arguments)
