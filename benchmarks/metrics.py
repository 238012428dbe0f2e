"""SSIM and UIQI against scikit-image's SSIM, on one thread. Usage: python benchmarks/metrics.py"""

from functools import partial

import cv2
import numpy as np
from skimage.metrics import structural_similarity
from timing import median_seconds

from srbook.metrics import ssim, uiqi

cv2.setNumThreads(1)
random = np.random.default_rng(0)
peer = partial(
    structural_similarity, gaussian_weights=True, sigma=1.5, use_sample_covariance=False, data_range=255
)
for side in (96, 256, 1000, 3000):
    x = cv2.GaussianBlur(random.integers(0, 256, (side, side), dtype=np.uint8), (0, 0), 1)
    y = cv2.GaussianBlur(x, (0, 0), 1)
    times = median_seconds(
        {f.__name__: partial(f, x, y) for f in (ssim, uiqi)} | {"peer": partial(peer, x, y)}
    )
    ratios = ", ".join(f"{name} {times['peer'] / times[name]:.1f}x" for name in ("ssim", "uiqi"))
    print(
        f"{side} px: scikit-image {times['peer'] * 1000:.1f} ms; {ratios}; apart {abs(ssim(x, y) - peer(x, y)):.0e}"
    )
