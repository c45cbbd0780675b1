"""The peers' side of each comparison. It runs in their own environments, and prints one JSON object.

python benchmarks/peers.py JOB FILE
"""

import json
import sys
import time

import numpy as np


def fastddm(path):
    import fastddm as peer
    import tifffile

    video = tifffile.imread(path)
    cores = [core for core in ("cpp", "py") if core == "py" or getattr(peer, "IS_CPP_ENABLED", False)]
    found = peer.ddm(video, range(1, len(video)), core=cores[0], mode="fft")
    peer.azimuthal_average(found, bins=video.shape[1] // 2, eval_err=False)
    ring = np.hypot(*np.meshgrid(*(np.fft.fftshift(np.fft.fftfreq(n, 1 / n)) for n in video.shape[:0:-1]))).round()
    return {
        "core": cores[0],
        "values": [[found.full_slice(lag - 1)[ring == r].mean() for lag in (1, 10, 100)] for r in (5, 40, 200)],
    }


def pydmd(path):
    import tifffile
    from pydmd import DMD

    rows = np.load(path) if path.endswith(".npy") else tifffile.imread(path).astype(np.float32)
    fit = DMD(svd_rank=10, exact=True).fit(rows.reshape(len(rows), -1).T)
    return {"eigenvalues": [[float(z.real), float(z.imag)] for z in fit.eigs]}


def _dram(path, predict, start, steps, maxima):
    """As its tutorials run it: from least squares, with that covariance, and with the variance updated."""
    from pymcmcstat.MCMC import MCMC
    from scipy.optimize import curve_fit

    x, y = np.loadtxt(path, delimiter=",", skiprows=1).T
    began = time.perf_counter()
    best, covariance = curve_fit(lambda x, *theta: predict(x, theta), x, y, start)
    run = MCMC(rngseed=0)
    run.data.add_data_set(x, y)
    for number, (value, maximum) in enumerate(zip(best, maxima, strict=True)):
        run.parameters.add_model_parameter(name=f"p{number}", theta0=value, minimum=0, maximum=maximum)
    run.simulation_options.define_simulation_options(
        nsimu=steps, updatesigma=True, qcov=covariance, verbosity=0, waitbar=False
    )
    squares = lambda theta, _: np.sum((predict(x, theta) - y) ** 2)  # noqa: E731
    run.model_settings.define_model_settings(sos_function=squares, sigma2=squares(best, None) / (len(x) - len(best)))
    run.run_simulation()
    return {
        "seconds": time.perf_counter() - began,
        "draws": run.simulation_results.results["chain"][steps // 20 :].tolist(),
    }


def monod(path):
    return _dram(path, lambda x, theta: theta[0] * x / (theta[1] + x), [0.1, 50], 20_000, [1, 500])


def sir(path):
    from scipy.integrate import odeint

    def rates(state, _, gamma, r, delta):
        s, i, recovered = state
        return [delta * (1000 - s) - gamma * i * s, (gamma * s - r - delta) * i, r * i - delta * recovered]

    def infected(times, theta):
        return odeint(rates, [900, 100, 0], times, tuple(map(float, theta)), rtol=1e-7)[:, 1]

    return _dram(path, infected, [0.01, 0.5, 0.1], 10_000, [1, 1, 1])


if __name__ == "__main__":
    print(json.dumps({job.__name__: job for job in (fastddm, pydmd, monod, sir)}[sys.argv[1]](sys.argv[2])))
