"""Whole-array NumPy as scientists write it. Each kernel comes with a maker of its arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

Maker = Callable[[np.random.Generator], tuple[Any, ...]]
KERNELS: dict[str, tuple[str, Maker]] = {}  # with the field that each comes from


def kernel(field: str, make: Maker) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        KERNELS[function.__name__] = field, make
        return function

    return register


def singles(rng, *shape):
    return rng.standard_normal(shape, dtype=np.float32)


def dominant(rng, n):
    """A symmetric matrix that needs no pivoting."""
    a = rng.random((n, n))
    return a + a.T + n * np.eye(n)


@kernel("stencils", lambda r: (r.random(4000), r.random(4000), 500))
def rod(old, new, steps):
    for _ in range(steps):
        new[1:-1] = (old[:-2] + old[1:-1] + old[2:]) * 0.333
        old[1:-1] = (new[:-2] + new[1:-1] + new[2:]) * 0.333


@kernel("stencils", lambda r: (r.random((300, 300)), 0.2, 40))
def plate(u, rate, steps):
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += rate * (around - 4 * u[1:-1, 1:-1])


@kernel("stencils", lambda r: (r.random((50, 50, 50)), np.zeros((50, 50, 50)), 15))
def block(u, v, steps):
    for _ in range(steps):
        core = u[1:-1, 1:-1, 1:-1]
        dxx = u[2:, 1:-1, 1:-1] - 2 * core + u[:-2, 1:-1, 1:-1]
        dyy = u[1:-1, 2:, 1:-1] - 2 * core + u[1:-1, :-2, 1:-1]
        dzz = u[1:-1, 1:-1, 2:] - 2 * core + u[1:-1, 1:-1, :-2]
        v[1:-1, 1:-1, 1:-1] = core + 0.1 * (dxx + dyy + dzz)
        u, v = v, u


@kernel("stencils", lambda r: (*r.random((3, 200, 240)), 40))
def waves(ex, ey, hz, steps):
    for t in range(steps):
        ey[0, :] = np.sin(0.1 * t)
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


@kernel("stencils", lambda r: (np.zeros((100, 100)), r.random((100, 100)), 0.1, 0.1, 100))
def pressure(p, source, dx, dy, steps):
    for _ in range(steps):
        q = p.copy()
        p[1:-1, 1:-1] = (
            (q[1:-1, 2:] + q[1:-1, :-2]) * dy**2
            + (q[2:, 1:-1] + q[:-2, 1:-1]) * dx**2
            - source[1:-1, 1:-1] * dx**2 * dy**2
        ) / (2 * (dx**2 + dy**2))
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]


@kernel("stencils", lambda r: (r.random((96, 96, 40)), r.random((92, 92, 40))))
def limited_diffusion(field, weight):
    lap = 4 * field[1:-1, 1:-1] - field[2:, 1:-1] - field[:-2, 1:-1]
    lap = lap - field[1:-1, 2:] - field[1:-1, :-2]
    east = lap[1:, 1:-1] - lap[:-1, 1:-1]
    east = np.where(east * (field[2:-1, 2:-2] - field[1:-2, 2:-2]) > 0, 0, east)
    north = lap[1:-1, 1:] - lap[1:-1, :-1]
    north = np.where(north * (field[2:-2, 2:-1] - field[2:-2, 1:-2]) > 0, 0, north)
    return field[2:-2, 2:-2] - weight * (east[1:] - east[:-1] + north[:, 1:] - north[:, :-1])


@kernel("stencils", lambda r: (r.integers(0, 2, (400, 400), dtype=np.uint8), 30))
def life(cells, steps):
    for _ in range(steps):
        count = (
            cells[:-2, :-2] + cells[:-2, 1:-1] + cells[:-2, 2:] + cells[1:-1, :-2]
            + cells[1:-1, 2:] + cells[2:, :-2] + cells[2:, 1:-1] + cells[2:, 2:]
        )  # fmt: skip
        cells[1:-1, 1:-1] = (count == 3) | ((count == 2) & (cells[1:-1, 1:-1] == 1))


@kernel("linear algebra", lambda r: (*r.random((3, 400, 400)), 1.5, 0.5))
def scaled_product(a, b, c, alpha, beta):
    c[:] = alpha * a @ b + beta * c


@kernel("linear algebra", lambda r: (r.random((1000, 1000)), *r.random((5, 1000))))
def rank_two_update(a, u, v, s, t, x):
    a += np.outer(u, v) + np.outer(s, t)
    return 1.5 * a @ x


@kernel("linear algebra", lambda r: (dominant(r, 120),))
def cholesky(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))


@kernel("linear algebra", lambda r: (dominant(r, 250),))
def elimination(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


@kernel("linear algebra", lambda r: (r.random((120, 80)),))
def orthogonalise(a):
    for k in range(a.shape[1]):
        a[:, k] /= np.linalg.norm(a[:, k])
        for j in range(k + 1, a.shape[1]):
            a[:, j] -= (a[:, k] @ a[:, j]) * a[:, k]


@kernel("linear algebra", lambda r: (dominant(r, 200), r.random(200), 12))
def conjugate_gradients(a, b, steps):
    x = np.zeros_like(b)
    residual = b.copy()
    direction = b.copy()
    size = residual @ residual
    for _ in range(steps):
        image = a @ direction
        length = size / (direction @ image)
        x += length * direction
        residual -= length * image
        size, earlier = residual @ residual, size
        direction = residual + size / earlier * direction
    return x


@kernel("linear algebra", lambda r: (r.random((4000, 60)),))
def correlation(data):
    scores = (data - data.mean(axis=0)) / data.std(axis=0)
    return scores.T @ scores / len(data)


@kernel("linear algebra", lambda r: (r.integers(1, 999, (200, 200), dtype=np.int32),))
def shortest_paths(lengths):
    for k in range(len(lengths)):
        lengths[:] = np.minimum(lengths, lengths[:, k, None] + lengths[None, k, :])


@kernel("particles", lambda r: (r.random((500, 3)), r.random(500), 0.1))
def gravity(position, mass, softening):
    x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    pull = (dx**2 + dy**2 + dz**2 + softening**2) ** -1.5
    return (dx * pull) @ mass, (dy * pull) @ mass, (dz * pull) @ mass


@kernel("particles", lambda r: (r.random((600, 3)),))
def distances(points):
    gaps = points[:, np.newaxis, :] - points[np.newaxis, :, :]
    return np.sqrt((gaps**2).sum(axis=-1))


@kernel("particles", lambda r: (r.random((3000, 32)), r.random((16, 32))))
def nearest_centre(points, centres):
    return np.argmin(((points[:, None] - centres) ** 2).sum(axis=2), axis=1)


@kernel("particles", lambda r: tuple(r.random((4, 300_000))))
def great_circle(lat, lon, other_lat, other_lon):
    h = np.sin((other_lat - lat) / 2) ** 2
    h += np.cos(lat) * np.cos(other_lat) * np.sin((other_lon - lon) / 2) ** 2
    return 2 * np.arctan2(np.sqrt(h), np.sqrt(1 - h))


@kernel("particles", lambda r: (r.random(400_000) + 0.9,))
def pair_energy(distance):
    inverse = (1 / distance) ** 6
    return np.sum(np.where(distance < 1.7, 4 * (inverse * inverse - inverse), 0.0))


@kernel("images", lambda r: (r.random((700, 900)),))
def edges(a):
    gx = a[:-2, 2:] + 2 * a[1:-1, 2:] + a[2:, 2:] - a[:-2, :-2] - 2 * a[1:-1, :-2] - a[2:, :-2]
    gy = a[2:, :-2] + 2 * a[2:, 1:-1] + a[2:, 2:] - a[:-2, :-2] - 2 * a[:-2, 1:-1] - a[:-2, 2:]
    return np.sqrt(gx * gx + gy * gy)


@kernel("images", lambda r: (r.integers(0, 256, (700, 900, 3), dtype=np.uint8),))
def greyscale(rgb):
    grey = 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]
    return np.clip(1.2 * grey - 10, 0, 255).astype(np.uint8)


@kernel("images", lambda r: (r.random((700, 900)), 2.2))
def gamma(image, exponent):
    low, high = image.min(), image.max()
    return 255 * ((image - low) / (high - low)) ** (1 / exponent)


@kernel("images", lambda r: (r.random((400, 500)), r.random((5, 5))))
def blur(image, weights):
    n, m = image.shape[0] - 4, image.shape[1] - 4
    out = np.zeros((n, m))
    for i in range(5):
        for j in range(5):
            out += weights[i, j] * image[i : i + n, j : j + m]
    return out


def normal_share(x):
    k = 1 / (1 + 0.2316419 * np.abs(x))
    series = k * (
        0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821256 + 1.330274 * k)))
    )
    tail = 0.3989422804 * np.exp(-0.5 * x * x) * series
    return np.where(x > 0, 1 - tail, tail)


@kernel("finance", lambda r: (*(r.random((3, 200_000)) + 0.5), 0.02, 0.3))
def black_scholes(price, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(price / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = price * normal_share(d1) - discounted * normal_share(d1 - spread)
    return call, call - price + discounted


@kernel("finance", lambda r: (r.standard_normal((50, 20_000)), 100.0, 0.02))
def asian_option(shocks, strike, dt):
    price = np.full(shocks.shape[1], 100.0)
    total = np.zeros(shocks.shape[1])
    for shock in shocks:
        price = price * np.exp(0.01 * dt + 0.2 * np.sqrt(dt) * shock)
        total += price
    return np.maximum(total / len(shocks) - strike, 0).mean()


@kernel("finance", lambda r: (100 * 1.01 ** np.arange(-1000.0, 1001, 2), 100.0))
def binomial_tree(price, strike):
    value = np.maximum(strike - price, 0)
    for _ in range(len(price) - 1):
        price = price[:-1] * 1.01
        value = np.maximum(0.9999 * (0.5 * value[1:] + 0.5 * value[:-1]), strike - price)
    return value[0]


@kernel("networks", lambda r: (singles(r, 8, 8, 128, 128),))
def softmax(x):
    weights = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return weights / np.sum(weights, axis=-1, keepdims=True)


@kernel("networks", lambda r: (singles(r, 2000, 512), singles(r, 512), singles(r, 512)))
def layer_norm(x, gain, bias):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred**2).mean(axis=-1, keepdims=True)
    return gain * centred / np.sqrt(variance + 1e-5) + bias


@kernel("networks", lambda r: (singles(r, 1000, 1000),))
def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def relu(x):
    return np.maximum(x, 0)


@kernel(
    "networks", lambda r: tuple(singles(r, *s) for s in ((512, 64), (64, 256), [256], (256, 10)))
)
def perceptron(x, first, bias, second):
    return 1 / (1 + np.exp(-0.01 * (relu(x @ first + bias) @ second)))


@kernel("networks", lambda r: (singles(r, 8, 20, 20, 4), singles(r, 3, 3, 4, 16)))
def convolution(x, weights):
    k, n = len(weights), x.shape[1] - len(weights) + 1
    out = np.empty((len(x), n, n, weights.shape[3]), dtype=np.float32)
    for i in range(n):
        for j in range(n):
            window = x[:, i : i + k, j : j + k, :, np.newaxis]
            out[:, i, j, :] = np.sum(window * weights[np.newaxis], axis=(1, 2, 3))
    return relu(out)


@kernel("networks", lambda r: (*r.random((4, 400_000)), 3))
def adam(weights, gradient, mean, square, step):
    mean *= 0.9
    mean += 0.1 * gradient
    square[:] = 0.999 * square + 0.001 * gradient**2
    weights -= 0.01 * (mean / (1 - 0.9**step)) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)


@kernel("signals", lambda r: (r.random(60_000), r.random(32)))
def fir_filter(signal, taps):
    out = np.zeros(len(signal) - len(taps))
    for k, tap in enumerate(taps):
        out += tap * signal[k : k + len(out)]
    return out


@kernel("signals", lambda r: (r.random(1000), r.random(1000), 50 * r.random(300)))
def periodogram(times, values, frequencies):
    phase = frequencies[:, None] * times
    real = (values * np.cos(phase)).sum(axis=1)
    imaginary = (values * np.sin(phase)).sum(axis=1)
    return real**2 + imaginary**2


@kernel("signals", lambda r: (r.standard_normal(500_000),))
def moments(x):
    z = (x - x.mean()) / x.std()
    return np.mean(z**3), np.mean(z**4), np.count_nonzero(x[1:] * x[:-1] < 0)


@kernel("signals", lambda r: (r.standard_normal(2000), r.standard_normal(400), 0.3))
def density(samples, grid, width):
    z = (grid[:, None] - samples[None, :]) / width
    return np.exp(-0.5 * z * z).mean(axis=1) / (width * np.sqrt(2 * np.pi))


@kernel("signals", lambda r: (r.standard_normal(2**16),))
def low_pass(signal):
    spectrum = np.fft.rfft(signal * np.hanning(len(signal)))
    spectrum[2000:] = 0
    return np.fft.irfft(spectrum)


@kernel("images", lambda r: (r.random((700, 900)), 7))
def box_blur(image, width):
    """From a table of sums."""
    sums = image.cumsum(axis=0).cumsum(axis=1)
    boxes = sums[width:, width:] - sums[width:, :-width] - sums[:-width, width:]
    return (boxes + sums[:-width, :-width]) / width**2


@kernel("images", lambda r: (r.random((700, 900)),))
def vignette(image):
    height, width = image.shape
    y, x = np.mgrid[:height, :width]
    squares = (x - width / 2) ** 2 + (y - height / 2) ** 2
    return image * (1 - 2 * squares / (height**2 + width**2))


@kernel("finance", lambda r: (r.standard_normal((2000, 250)),))
def drawdown(shocks):
    prices = np.cumprod(1 + 0.01 * shocks, axis=1)
    return (1 - prices / np.maximum.accumulate(prices, axis=1)).max(axis=1)


@kernel("signals", lambda r: (r.random(200_000) + 1j * r.random(200_000), r.random(200_000)))
def demodulate(signal, phase):
    mixed = signal * np.exp(-2j * np.pi * phase)
    return abs(mixed[1:] * mixed[:-1].conj() - 1)


def escape_times(size, most):
    turns = np.zeros((size, size), np.int64)
    for y in range(size):
        for x in range(size):
            z, c, count = 0j, complex(3 * x / size - 2, 2 * y / size - 1), 0
            while count < most and abs(z) < 2:
                z, count = z * z + c, count + 1
            turns[y, x] = count
    return turns


def potentials(points, out):
    for i in range(len(points)):
        total = 0.0
        for j in range(len(points)):
            dx, dy = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
            total += 1 / np.sqrt(dx * dx + dy * dy + 0.01)
        out[i] = total


# These are timed only on two cores against one, since any compiler gains a hundredfold on them.
LOOPS: dict[str, Maker] = {
    "escape_times": lambda r: (300, 100),
    "potentials": lambda r: (r.random((1500, 2)), np.empty(1500)),
}
