"""Made-up pictures with the edges and textures of real ones: the dead leaves model (Lee, Mumford and Huang 2001)."""

import numpy as np

_SIDE, _LEAVES = 256, 150


def dead_leaves(seed: int) -> np.ndarray:
    """Overlapping shapes of every size, as RGB. The vectors in int8 depend on these, so they never change."""
    random, image = np.random.RandomState(seed), np.zeros((_SIDE, _SIDE, 3))  # its stream is frozen
    rows, columns = np.mgrid[:_SIDE, :_SIDE]
    brightness, contrast, saturation = random.uniform((20, 25, 5), (160, 100, 60))
    for size in [100 * _SIDE, *np.sort(_SIDE / 2 * random.rand(random.randint(10, _LEAVES)) ** 3 + 2)[::-1]]:
        (row, column), angle = random.uniform(0, _SIDE, 2), random.choice([0, random.uniform(0, np.pi)])
        turned = ((rows - row) + 1j * (columns - column)) * np.exp(1j * angle)
        along, across = np.abs(turned.real) / size, np.abs(turned.imag) / size * 4 ** random.uniform(-1, 1)
        inside = (np.hypot if random.rand() < 0.5 else np.maximum)(along, across) < 1
        stripes = np.sin(turned.real[inside, None] / random.uniform(0.7, 8)) * (random.rand() < 0.3)
        image[inside] = brightness + contrast * (random.randn() + stripes) + saturation * random.randn(3)
    for axis in (0, 1) * random.randint(0, 3):  # a lens blurs
        image = (np.roll(image, 1, axis) + 2 * image + np.roll(image, -1, axis)) / 4
    return (image + random.uniform(0, 4) * random.randn(*image.shape)).clip(0, 255).astype(np.uint8)
