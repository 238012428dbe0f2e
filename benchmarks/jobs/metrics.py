"""SSIM and UIQI against scikit-image's SSIM."""

from collections.abc import Iterator
from functools import partial

import cv2
from skimage.metrics import structural_similarity

from jobs.inputs import scan_piece
from jobs.timing import Row, median_seconds, shown
from srbook.metrics import ssim, uiqi

peer = partial(
    structural_similarity, gaussian_weights=True, sigma=1.5, use_sample_covariance=False, data_range=255
)


def metrics() -> Iterator[Row]:
    piece = scan_piece()
    for side in (300, 950, 3000):
        x = piece[:side, :side].copy()
        y = cv2.GaussianBlur(x, (0, 0), 1)
        assert abs(ssim(x, y) - peer(x, y)) < 1e-5
        times = median_seconds(
            {"SSIM": partial(ssim, x, y), "UIQI": partial(uiqi, x, y), "": partial(peer, x, y)}
        )
        theirs = times.pop("")
        for name, ours in times.items():
            yield Row(
                f"{name}, {side} px: {shown(ours)}",
                f"scikit-image's SSIM: {shown(theirs)}",
                theirs / ours,
                10,
            )
