"""Write the simulated tables in tables/, for the talks' examples that come with no data. `make samples` runs this."""

from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

from aiuq_cli.numerics.kernels import matern

FOLDER = Path(__file__).parent / "tables"


def write(name, **columns):
    table = np.transpose(list(columns.values()))
    np.savetxt(FOLDER / f"simulated_{name}.csv", table, "%.6g", ",", header=",".join(columns), comments="")


def smooth_field(points, reach, size, rng):
    covariance = matern(points, points, np.full(points.shape[1], reach)) + 1e-9 * np.eye(len(points))
    return size * np.linalg.cholesky(covariance) @ rng.normal(size=len(points))


def cosine_series(x, power, pace):
    j = np.arange(1, 101.0)[:, None]
    return (j**-power * np.cos(pace * np.pi * (j - 0.5) * x) * np.sin(pace * j)).sum(axis=0)


def helmholtz(rng):
    p = np.linspace(0, 0.8, 81)
    return {"P": p, "energy": -389.4 * p**2 + 761.3 * p**4 + 61.5 * p**6 + rng.normal(0, 2.2, len(p))}


def sir(rng):
    def rates(_, state):
        s, i, r = state
        return [150 - 0.15 * s - 0.02 * i * s, 0.02 * i * s - 0.75 * i, 0.6 * i - 0.15 * r]

    t = np.linspace(0, 5, 51)
    infected = solve_ivp(rates, (0, 5), [900, 100, 0], "LSODA", t, rtol=1e-10, atol=1e-10).y[1]
    return {"t": t, "I": infected + rng.normal(0, 20, len(t))}


def hiv(rng):
    def rates(_, state):
        t1, t2, i1, i2, v, e = state
        first, second, infected = 8e-7 * v * t1, 1.22e-4 * v * t2, i1 + i2
        return [
            9950 - 0.0091 * t1 - first,
            31.98 - 0.01 * t2 - second,
            first - 0.68 * i1 - 1e-5 * e * i1,
            second - 0.68 * i2 - 1e-5 * e * i2,
            100 * 0.68 * infected - 13 * v - first - second,
            1 + e * (0.3 * infected / (infected + 88.5) - 0.25 * infected / (infected + 500) - 0.1),
        ]

    t = np.arange(0, 201, 5.0)
    states = solve_ivp(rates, (0, 200), [9e5, 4000, 0.1, 0.1, 1, 12], "LSODA", t, rtol=1e-10, atol=1e-10).y
    noisy = {
        name: states[place] * rng.lognormal(0, 0.05, len(t))
        for name, place in (("T1", 0), ("T2", 1), ("V", 4), ("E", 5))
    }
    return {"t": t, **noisy}


def example_2(rng, count=100):
    x = np.linspace(0, 1, count)
    first = cosine_series(x, 1, 5)
    return {"x": x, "g1": first, "y": first + cosine_series(x, 6, 5) + rng.normal(0, 0.05, count)}


def sources(rng, count=40, sources=5):
    """sin(πx/2), a discrepancy that all share, and a bias of a different size for each."""
    x = np.linspace(0, 1, count)
    reality = np.sin(np.pi / 2 * x) + smooth_field(x[:, None], 0.02, 0.03, rng)
    seen = [
        reality + smooth_field(x[:, None], 0.3, size, rng) + rng.normal(0, 0.02, count)
        for size in np.geomspace(0.05, 0.8, sources)
    ]
    return {"source": np.repeat(range(1, sources + 1), count), "x": np.tile(x, sources), "y": np.ravel(seen)}


def mogi(rng, count=70):
    """Five images of a chamber at (500, 1000), 2000 m deep, that gains 0.03 m³/s in rock of Poisson's ratio 0.28."""
    looks, images = [(-0.62, -0.12, 0.775)] * 2 + [(0.64, -0.12, 0.759)] * 3, []
    for number, look in enumerate(looks, 1):
        points = rng.uniform(-5000, 6000, (count, 2)).round()
        offsets = np.c_[points - [500, 1000], np.full(count, 2000)]
        speed = 0.72 * 0.03 * 31_557_600 / np.pi * (offsets @ look) / np.linalg.norm(offsets, axis=1) ** 3
        speed += rng.normal(0, 0.003) + smooth_field(points, 3000, 0.003, rng) + rng.normal(0, 0.001, count)
        images.append(np.c_[np.full(count, number), points, np.tile(look, (count, 1)), speed])
    names = ("image", "east", "north", "look_east", "look_north", "look_up", "velocity")
    return dict(zip(names, np.vstack(images).T, strict=True))


if __name__ == "__main__":
    for make in (helmholtz, sir, hiv, example_2, sources, mogi):
        write(make.__name__, **make(np.random.default_rng(1)))
