# Each exercise's answer, and what its usual mistakes give. The tests run every `code` in place of the solution.
shrink-by-means:
  answer: [[2.5, 4.5], [10.5, 12.5]]
  mistakes:
  - code: return image[::scale, ::scale]
    answer: [[0.0, 2.0], [8.0, 10.0]]
    why: You kept one pixel of each block and ignored the others. Fine patterns then turn into false coarse ones.
  - code: return image.reshape(-1, scale * scale).mean(axis=1).reshape(scale, -1)
    answer: [[1.5, 5.5], [9.5, 13.5]]
    why: You averaged runs of pixels along a row. A block takes pixels from several rows.
enlarge-by-repeating:
  answer: [[1, 1, 2, 2], [1, 1, 2, 2]]
  mistakes:
  - code: return np.tile(image, (scale, scale))
    answer: [[1.0, 2.0, 1.0, 2.0], [1.0, 2.0, 1.0, 2.0]]
    why: '`np.tile` repeats the whole image. Each pixel must be repeated in its own place.'
  - code: return image.repeat(scale, axis=1)
    answer: [[1.0, 1.0, 2.0, 2.0]]
    why: That enlarges the width only.
decibels:
  answer: 0.9
  mistakes:
  - code: return 1 - 10 ** (-gain / 10)
    answer: 0.99
    why: Dividing by 10 gives the fall in the squared error. The error itself takes 20.
  - code: return 10 ** (-gain / 20)
    answer: 0.1
    why: That is the share of the error that is left. The question asks for the share that is gone.
psnr-16-bit:
  answer: 20.0
  mistakes:
  - code: return 20 * np.log10(65535 / np.sqrt(np.mean((reference - test) ** 2)))
    answer: 54.36245
    why: The difference or its square wrapped round, because it was still an unsigned integer.
  - code: return 20 * np.log10(255 / np.sqrt(np.mean((reference.astype(float) - test) ** 2)))
    answer: -28.198
    why: 255 is the peak of 8-bit images only.
bhattacharyya:
  answer: 0.111572
  mistakes:
  - code: return -np.log(np.sqrt(first * second).sum())
    answer: -2.19101
    why: The histograms must each sum to 1 first.
  - code: return np.sqrt(np.sqrt(first * second).sum() / -10 + 1)
    answer: 0.32492
    why: That is the Hellinger distance, which OpenCV returns under Bhattacharyya's name.
paired-error:
  answer: 0.057735
  mistakes:
  - code: return np.sqrt((np.var(first, ddof=1) + np.var(second, ddof=1)) / len(first))
    answer: 8.20589
    why: You treated the two lists as unrelated. Their spread comes from the images, and cancels when you subtract image
      by image.
  - code: return np.std(second - first) / np.sqrt(len(first))
    answer: 0.04714
    why: 'Nearly: `np.std` needs `ddof=1` for a sample.'
overlap:
  answer: [0.25, 0]
  mistakes:
  - code: |-
      down, across = (min(a[i] + a[2], b[i] + b[2]) - max(a[i], b[i]) for i in (0, 1))
      return down * across / min(a[2], b[2]) ** 2
    answer: [0.25, 0.25]
    why: For crops that are apart, both lengths came out negative and multiplied to a positive area. Clip each at zero.
  - code: |-
      down, across = (max(0, min(a[i] + a[2], b[i] + b[2]) - max(a[i], b[i])) for i in (0, 1))
      return down * across / max(a[2], b[2]) ** 2
    answer: [0.0625, 0.0]
    why: You divided by the larger crop. A small crop could then lie wholly inside a large one and still pass.
split-with-gap:
  answer: [1, 0, 0, 0]
  mistakes:
  - code: return starts <= cut - gap
    answer: [1.0, 1.0, 0.0, 0.0]
    why: You tested where each crop begins. Its far edge reaches into the gap.
  - code: return starts + side <= cut
    answer: [1.0, 1.0, 1.0, 0.0]
    why: Without the gap, an error in placing a frame carries test ground into training.
balancing-weights:
  answer: [0.125, 0.125, 0.125, 0.125, 0.5]
  mistakes:
  - code: |-
      weights = np.bincount(bins)[bins]
      return weights / weights.sum()
    answer: [0.23529, 0.23529, 0.23529, 0.23529, 0.05882]
    why: That favours the common bin even more. Divide by the count.
  - code: return 1 / np.bincount(bins)[bins]
    answer: [0.25, 0.25, 0.25, 0.25, 1.0]
    why: The proportions are right. Now make them sum to 1.
count-weights:
  answer: 85889
  mistakes:
  - code: return inputs * outputs * kernel**2
    answer: 85696.0
    why: You left out the biases.
  - code: return outputs * kernel**2 + outputs
    answer: 11162.0
    why: Each filter has a grid for every input channel, and not just one.
dead-filters:
  answer: 1
  mistakes:
  - code: return int((responses.mean(axis=(0, 2, 3)) <= 0).sum())
    answer: 3.0
    why: A filter that is negative on average can still answer to something. Use the maximum.
  - code: return int((responses.max(axis=(1, 2, 3)) <= 0).sum())
    answer: 0.0
    why: You reduced over the filters, and so counted images.
early-stopping:
  answer: 1
  mistakes:
  - code: return int(np.argmax(scores))
    answer: 4.0
    why: That epoch comes after the stop, so it would never have been run.
  - code: return 3
    answer: 3.0
    why: That is where training stops. The weights to keep are those of the best epoch before it.
mean-psnr:
  answer: 30.0
  mistakes:
  - code: return 20 * np.log10(255 / rmses.mean())
    answer: 25.19275
    why: That is the PSNR of the mean RMSE, which is never higher, and is much lower when images differ. The paper's two
      nearly agree, which hints at a very uniform test set.
verdict:
  answer: [1, 0, -1]
  mistakes:
  - code: return 1 if low + high > 0 else -1
    answer: [1.0, 1.0, -1.0]
    why: You judged by the middle of the interval. One that crosses zero decides nothing.
  - code: return 1 if low > 0 else -1
    answer: [1.0, -1.0, -1.0]
    why: Failing to show a gain is not showing that there is none.
global-uiqi:
  answer: 0.9216
  mistakes:
  - code: return 2 * np.cov(x, y)[0, 1] / (x.var() + y.var()) * 2 * x.mean() * y.mean() / (x.mean() ** 2 + y.mean() ** 2)
    answer: 1.3824
    why: '`np.cov` divides by n - 1 and `var` by n. Use one convention for both.'
  - code: return 2 * np.cov(x, y)[0, 1] / (x.var(ddof=1) + y.var(ddof=1))
    answer: 0.96
    why: That is the first factor only.
black-level:
  answer: [0, 2000]
  mistakes:
  - code: return np.maximum(raw - black, 0) / exposure
    answer: [130872.0, 2000.0]
    why: A pixel below the black level wrapped round to nearly 65536, and became the brightest in the image.
  - code: return (raw.astype(float) - black) / exposure
    answer: [-200.0, 2000.0]
    why: Noise takes some pixels below black. Light cannot be negative, so clip at zero.
panel-factor:
  answer: [0.1, 0.5]
  mistakes:
  - code: return radiance / panel.mean()
    answer: [0.2, 1.0]
    why: That treats the panel as perfectly white. It is grey.
  - code: return radiance * panel.mean() / panel_reflectance
    answer: [0.016, 0.08]
    why: The factor is upside down. The panel itself must come out at its own reflectance.
joint-stretch:
  answer: [[0, 0.25], [0.25, 1]]
  mistakes:
  - code: return (bands - bands.min(0)) / (bands.max(0) - bands.min(0))
    answer: [[0.0, 0.0], [1.0, 1.0]]
    why: You stretched each band on its own, which turned a coloured scene grey and undid the calibration.
hr-position:
  answer: [3.5, 83.5]
  mistakes:
  - code: return scale * i
    answer: [0.0, 80.0]
    why: That is the first HR pixel of the block, and not its middle. At x8, every pair would be off by 3.5 px.
  - code: return scale * i + scale / 2
    answer: [4.0, 84.0]
    why: Half a pixel too far. That is right only if pixel corners, and not centres, are at whole numbers.
apply-homography:
  answer: [105, 50]
  mistakes:
  - code: return (homography @ [x, y, 1])[:2]
    answer: [210.0, 100.0]
    why: You did not divide by the third number. Without that there is no perspective.
break-registration:
  answer: 12
  mistakes:
  - code: return np.ones_like(x)
    answer: 1.0
    why: A flat field matches at every shift, and is easy to reject for having no detail. The dangerous one looks full of
      detail.
  - code: return np.sin(x / 12)
    answer: 0.0
    why: The period of `sin(x / 12)` is 75 px. You need it to repeat after 12.
charbonnier:
  answer: 4
  mistakes:
  - code: return np.sqrt((errors**2).mean() + epsilon**2)
    answer: 4.12311
    why: With the mean inside the root it is the RMSE again, and large errors dominate.
  - code: return np.sqrt(errors**2 + epsilon).mean()
    answer: 3.04547
    why: Epsilon is squared too.
back-projection:
  answer: [3, 5, 4, 4]
  mistakes:
  - code: return guess + (guess.reshape(-1, 2).mean(axis=1) - lr).repeat(2)
    answer: [-1.0, 1.0, 6.0, 6.0]
    why: 'The sign is wrong, so the error doubled. Shrink your result: it should equal `lr`.'
  - code: return lr.repeat(2)
    answer: [4.0, 4.0, 4.0, 4.0]
    why: That agrees with `lr`, but throws away the guess's detail. Add only the correction.
paired-patch:
  answer: [6, 7, 8, 9]
  mistakes:
  - code: 'return hr[start : start + size * scale]'
    answer: [3.0, 4.0, 5.0, 6.0]
    why: The size is right, but the start was not scaled. The network would be taught another piece of ground, with no error
      message.
gain-and-offset:
  answer: [2, 5]
  mistakes:
  - code: return np.polyfit(hr, lr, 1)
    answer: [0.5, -2.5]
    why: That maps the truth to the input. You need the other direction.
  - code: return [hr.mean() / lr.mean(), 0]
    answer: [2.25, 0.0]
    why: A gain alone cannot fix a difference in black level.
colour-and-detail:
  answer: [8, 0.5]
  mistakes:
  - code: return [colour_matched - bicubic, network - bicubic]
    answer: [8.0, 8.5]
    why: Your second number is the whole gain, which is what a paper without this control would credit to detail.
shift-tolerant:
  answer: 1
  mistakes:
  - code: return min(np.mean((truth - np.roll(test, shift)) ** 2) for shift in range(-reach, reach))
    answer: 5.0
    why: 'You never tried a shift of `+reach`: `range` stops one short.'
dice:
  answer: 0.5
  mistakes:
  - code: return (a & b).sum() / (a | b).sum()
    answer: 0.33333
    why: That is intersection over union, which is never higher than Dice.
  - code: return (a == b).mean()
    answer: 0.8
    why: That counts the background as agreement, so it is high for any two sparse masks.
excess-green:
  answer: [0.5, 0.5]
  mistakes:
  - code: |-
      red, green, blue = pixels.T / 255
      return 2 * green - red - blue
    answer: [0.78431, 0.07843]
    why: Without shares, the shaded leaf scores a tenth of the sunlit one, and would be taken for soil.
plot-fraction:
  answer: 0.25
  mistakes:
  - code: return (flowers & plot).mean()
    answer: 0.1
    why: You divided by the whole image, so a plot would score less just for being small.
  - code: return flowers.sum() / plot.sum()
    answer: 0.75
    why: You counted the neighbour's flowers as well.
finer-transform:
  answer: [1, 0.5, 100, 0.5, -1, 900]
  mistakes:
  - code: |-
      a, b, c, d, e, f = transform
      return a / scale, b, c, d, e / scale, f
    answer: [1.0, 2.0, 100.0, 2.0, -1.0, 900.0]
    why: This frame is rotated, so `b` and `d` are steps too.
  - code: return [value / scale for value in transform]
    answer: [1.0, 0.5, 25.0, 0.5, -1.0, 225.0]
    why: You moved the origin. `c` and `f` are a place, and not a step.
back-to-integers:
  answer: [0, 100, 255]
  mistakes:
  - code: return np.round(values).astype(int).astype(np.uint8)
    answer: [253.0, 100.0, 2.0]
    why: The overshoot wrapped round, and would put black specks on every bright roof.
  - code: return np.clip(values, 0, 255).astype(np.uint8)
    answer: [0.0, 99.0, 255.0]
    why: Converting cuts off the fraction, which darkens the image by half a level. Round first.
margin:
  answer: 5
  mistakes:
  - code: return max(kernels) // 2
    answer: 2.0
    why: Reaches add up from layer to layer. This margin would leave seams.
  - code: return sum(kernel - 1 for kernel in kernels) + 1
    answer: 11.0
    why: That is the whole width of the receptive field. The margin is its reach to one side.
invisible-change:
  answer: [50, 0]
  mistakes:
  - code: return row + size
    answer: [50.0, 50.0]
    why: Every pixel moved the same way, so the shrunk row moved too, and shrink-and-compare would catch it.
turn-and-back:
  answer: [[10, 20], [31, 41]]
  mistakes:
  - code: return model(np.rot90(image))
    answer: [[20.0, 41.0], [10.0, 31.0]]
    why: You did not turn the answer back, so its pixels do not line up with the others.
  - code: return np.rot90(model(np.rot90(image)))
    answer: [[41.0, 31.0], [20.0, 10.0]]
    why: You turned it on, and not back. It is now upside down.
faint-trace:
  answer: 5
  mistakes:
  - code: return contrast * side / scale
    answer: 20.0
    why: It is diluted in both directions. The true trace is about as faint as film grain.
