"""Running the sampler as the settings ask, and storing its chains."""

import io
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dram import Chains, Density, run_dram
from aiuq_cli.pipeline.record import FORMAT_VERSION, Progress, Record
from aiuq_cli.settings.inference import Sampling

FEW_CHAINS, MANY_CHAINS = 4, 32  # many cost no more than few where the model takes them all at once


def sampler_of(
    settings: Sampling, quick: bool, progress: Progress
) -> Callable[[Density, Array, Array, Sequence[str]], Chains]:
    def sample(density: Density, centre: Array, covariance: Array, names: Sequence[str]) -> Chains:
        progress("sample", 0)
        chains, rng = settings.chains or (MANY_CHAINS if quick else FEW_CHAINS), np.random.default_rng(settings.seed)
        return run_dram(
            density,
            centre,
            covariance,
            names,
            chains,
            settings.samples,
            settings.max_steps,
            rng,
            lambda share: progress("sample", share),
        )

    return sample


def sampling_record(chains: Chains, names: Sequence[str]) -> Record:
    return {
        "chains": chains.draws.shape[0],
        "draws": chains.draws.shape[1],
        "steps": chains.steps,
        "acceptance": chains.acceptance,
        "r_hat": dict(zip(names, chains.r_hat, strict=False)),
        "effective_samples": dict(zip(names, chains.effective, strict=False)),
    }


def chains_netcdf(chains: Chains, posterior: Mapping[str, Array]) -> bytes:
    """ArviZ's layout in netCDF-4, which is HDF5 with named dimensions. The arrays are shaped (chain, draw)."""
    import h5py

    content = io.BytesIO()
    with h5py.File(content, "w", track_order=True) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for title, arrays in (("posterior", posterior), ("sample_stats", {"lp": chains.carried[..., 0]})):
            group = file.create_group(title, track_order=True)
            for axis, name in enumerate(("chain", "draw")):
                group.create_dataset(name, data=np.arange(chains.draws.shape[axis])).make_scale(name)
            for name, values in arrays.items():
                dataset = group.create_dataset(name + "_" * (name in group), data=values)
                for dimension, scale in zip(dataset.dims, ("chain", "draw"), strict=True):
                    dimension.attach_scale(group[scale])
    return content.getvalue()
