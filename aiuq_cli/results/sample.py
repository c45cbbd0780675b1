"""The result of `aiuq sample`."""

from collections.abc import Iterator

from aiuq_cli.results.fit import FitResult
from aiuq_cli.results.part import Part


class Sampled(Part):
    """How well the chains mixed."""

    chains: int
    draws: int  # of each chain, after its warm-up
    steps: int
    acceptance: float
    r_hat: dict[str, float]
    effective_samples: dict[str, float]

    def text(self) -> str:
        return (
            f"{self.chains} chains hold {min(self.effective_samples.values()):.0f} effective samples or more. R-hat,"
            f" which is 1 when the chains agree, is {max(self.r_hat.values()):.3f} at most."
        )


class SampleResult(FitResult, command="sample"):
    sampling: Sampled

    def facts(self) -> Iterator[str]:
        yield from super().facts()
        yield self.sampling.text()
