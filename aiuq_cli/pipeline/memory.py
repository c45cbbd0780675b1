"""How many values of the spectrum fit in the memory budget."""

from aiuq_cli.pipeline.load import PREVIEW_FRAMES
from aiuq_cli.scattering.modes.spectrum import MAX_VALUES
from aiuq_cli.settings.schema import AnalysisSettings
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.machine import USABLE_MEMORY, available_memory
from aiuq_cli.video.video import Video

BASE_BYTES = 190e6  # Python, its libraries, the survey and the fit
BYTES_PER_VALUE = 11  # 8 in the spectrum, and the copies that a ring needs on each thread
BYTES_PER_FRAME = 5_000  # of the rings' Gram matrices
BYTES_PER_UNEVEN_FRAME = 30_000  # whose blocks cannot be summed, and may carry the turns of a drift
MIN_VALUES_PER_FRAME = 600


def job_bytes(video: Video, threads: int) -> float:
    """The memory that a default fit needs beside the spectrum."""
    pixels, stored = video.shape[0] * video.shape[1], video.stack.shape[0] * video.stack.shape[1]
    frame = max(stored * video.stack.dtype.itemsize, pixels * (4 if len(video.stack.shape) > 2 else 0))
    by_frame = BYTES_PER_FRAME if video.calibration.even else BYTES_PER_UNEVEN_FRAME
    return BASE_BYTES + PREVIEW_FRAMES * frame + (50 + 30 * threads) * pixels + by_frame * len(video.frames)


def unthinned_bytes(video: Video, threads: int) -> float:
    """The memory with which a fit keeps as many modes as it ever does."""
    return job_bytes(video, threads) + BYTES_PER_VALUE * max(MAX_VALUES, MIN_VALUES_PER_FRAME * len(video.frames))


def value_budget(video: Video, settings: AnalysisSettings, threads: int) -> int:
    """Thinning the large rings costs little precision, because a few particles make all of their modes."""
    budget, fixed = settings.memory or USABLE_MEMORY * available_memory(), job_bytes(video, threads)
    least = MIN_VALUES_PER_FRAME * len(video.frames)
    if budget < fixed + BYTES_PER_VALUE * least:
        raise UsageError(
            f"This video needs about {(fixed + BYTES_PER_VALUE * least) / 1e6:.0f} MB, and {budget / 1e6:.0f} MB may be"
            " used. Raise --memory, or use fewer --threads, --roi, --bin or --frames."
        )
    values = max(MAX_VALUES, least)
    while fixed + BYTES_PER_VALUE * values > budget:  # in coarse steps, so that like budgets share a transform
        values = max(values * 3 // 4, least)
    return values
