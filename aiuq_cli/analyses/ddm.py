"""`aiuq ddm`: the classical quantities, as tables and as one HDF5 file."""

import io

import numpy as np

from aiuq_cli.analyses.registry import on_video
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.hdf5 import arrays_hdf5
from aiuq_cli.pipeline.provenance import result_record
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.results.ddm import DdmResult
from aiuq_cli.results.part import plain
from aiuq_cli.scattering.baselines.classical import fit_each_ring, structure_function
from aiuq_cli.scattering.recording.stage import Following
from aiuq_cli.settings.estimation import Method
from aiuq_cli.settings.schema import Classical, DdmSettings
from aiuq_cli.settings.video import Scales, Selection


def _matrix_csv(corner: str, q: Array, lags: Array, values: Array) -> bytes:
    """A row for each lag, and a column for each q."""
    text = io.BytesIO()
    header = ",".join([corner, *(f"{value:.6g}" for value in q)])
    np.savetxt(text, np.c_[lags, values.T], fmt="%.7g", delimiter=",", header=header, comments="")
    return text.getvalue()


@on_video
def run(pipeline: Pipeline, settings: DdmSettings) -> DdmResult:
    """Each ring gets its own A, B and single exponential."""
    scale, spectrum = pipeline.scale, pipeline.transform(pipeline.framing(not settings.raw, everything=True)).value
    survey = pipeline.survey(spectrum, Following.NOTHING if settings.raw else Following.DRIFT)
    pipeline.progress("structure function", 0)
    structure = structure_function(spectrum, survey.uncorrected() if settings.raw else survey, pipeline.threads)
    rings = slice(*survey.signal.named_span(pipeline.q_range))
    fits = fit_each_ring(structure, rings, MODELS["bm"], optimised=True)
    q, lags, values = structure.q[rings] / scale.length, structure.lags * scale.time, structure.values[rings]
    rate = fits.rates(structure.q[rings], len(lags)) / scale.time
    isf = 1 - (values - fits.noise[:, None]) / fits.amplitude[:, None]

    length, time = scale.length_unit, scale.time_unit
    by_ring = {
        "q": (q, f"1/{length}"),
        "modes": (structure.modes[rings], ""),
        "amplitude": (fits.amplitude, "counts^2"),
        "noise": (fits.noise, "counts^2"),
        "rate": (rate, f"1/{time}"),
        "diffusivity": (rate / q**2, f"{length}^2/{time}"),
    }
    table = plain({name: column for name, (column, _) in by_ring.items()})
    corner = f"lag_{time} \\ q_per_{length}"
    files = {
        "structure_function.csv": _matrix_csv(corner, q, lags, values),
        "isf.csv": _matrix_csv(corner, q, lags, isf),
        "ddm.h5": arrays_hdf5(
            by_ring | {"lag": (lags, time), "structure_function": (values, "counts^2"), "isf": (isf, "")}
        ),
    }
    core = np.isfinite(rate) & (np.arange(len(survey.signal.q))[rings] < survey.signal.core)
    middle = {"estimate": np.median(rate[core] / q[core] ** 2) if core.any() else None, "unit": f"{length}^2/{time}"}
    body = {
        "classical": table | {"q_unit": f"1/{length}", "median_diffusivity": plain(middle)},
        "warnings": [notice._asdict() for notice in pipeline.notices(survey, not settings.raw)],
    }
    recorded = settings.record(Classical, Method, Scales, Selection)
    return DdmResult.of(result_record("ddm", body, pipeline, recorded, ("load", "transform"))).attaching(files)
