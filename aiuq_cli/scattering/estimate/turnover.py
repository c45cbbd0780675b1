"""The error that comes of particles entering and leaving the window, when each lag is measured at its own time.

A is proportional to the number of particles in the window, which wanders slowly. Even frames measure every lag
throughout the video, so the wandering cancels. A schedule that starts fast and ends slow measures its short lags with
one number of particles and its long lags with another, and no scatter between frames shows that.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.likelihood.autocovariance import AMPLITUDE
from aiuq_cli.scattering.likelihood.maximum import Maximum

FADING_ERROR = 0.5  # of the fading that was divided out, since the static image need not fade as the particles do
SQUARED_SPREAD = 1.32  # Σ (Δw²)² / Σ w⁴ over Σ (Δw)² / Σ w², for a window w with cosine slopes


def _particles(best: Maximum, responses: Array) -> float:
    """One step of N particles gives log A a variance of 1 / N. Noise makes this count err low."""
    own, sandwich = best.likelihood.coordinates.index(AMPLITUDE), best.sandwich
    levels = sandwich.scores[..., sandwich.coordinates.index(AMPLITUDE)].sum(axis=1) / responses[..., own].sum(axis=1)
    frames = len(best.problem.rings.frames) / len(levels)
    return max(1.0, 2 / (frames * np.mean(np.diff(levels) ** 2) + 1e-300))


def turnover_covariance(best: Maximum) -> Array:
    """Of the model's parameters: Σ sᵢ sⱼ cov(aᵢ, aⱼ), where aᵢ is log A in batch i and sᵢ its pull on the estimate.

    cov(aᵢ, aⱼ) = overlap / N, where the overlap of the squared window with itself falls as the particles move.
    An error in the correction of bleaching changes A over time too.
    """
    likelihood, count, stage = best.likelihood, best.layout.model.stop, best.problem.survey.stage
    if (times := best.problem.survey.frames.times) is None:
        return np.zeros((count, count))
    responses = likelihood.batch_responses(best.x)
    pulls = np.einsum("tra,rax->tx", responses, likelihood.jacobian(best.x)) @ best.sandwich.inverse_information

    def batch_means(by_frame: Array) -> Array:
        return np.array([part.mean() for part in np.array_split(by_frame[likelihood.rings.frames], len(pulls))])

    middles = batch_means(times)
    apart = np.abs(middles[:, None] - middles).ravel() + 1e-9
    moved = best.msd(apart) + (stage.followed_speed * apart) ** 2
    overlap = 1 / (1 + SQUARED_SPREAD * likelihood.rings.geometry.spread * moved / 2)
    pulls = pulls[:, :count] - pulls[:, :count].mean(axis=0)  # a change in every batch alike goes into A
    fading = 2 * np.log(batch_means(best.problem.survey.light.gain)) @ pulls * FADING_ERROR
    return pulls.T @ overlap.reshape(len(pulls), -1) @ pulls / _particles(best, responses) + np.outer(fading, fading)
