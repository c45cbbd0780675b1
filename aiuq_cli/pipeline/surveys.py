"""The surveys of one video. A fit may ask for several, to see which motion is the stage's and which the sample's."""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.spectrum import Framing, Spectrum
from aiuq_cli.scattering.recording.stage import Following
from aiuq_cli.scattering.recording.survey import Survey, survey
from aiuq_cli.support.frozen import Frozen


class View(Frozen, order=True):
    """What is taken out of the modes, if it is found."""

    unfiltered: bool = False  # a filter in time
    follows: Following = Following.VIBRATION


class Surveys:
    def __init__(self, breaks: Array, times: Array | None, threads: int) -> None:
        """`breaks` are the steps that no series may cross. Uneven frames have `times`."""
        self._breaks, self._times, self._threads = breaks, times, threads
        self._found: dict[tuple[Framing, View], Survey] = {}

    def plain(self, spectrum: Spectrum, follows: Following, breaks: Array | None = None) -> Survey:
        """With no look at places."""
        return survey(spectrum, self._breaks if breaks is None else breaks, follows, self._times, threads=self._threads)

    def _with_places(self, spectrum: Spectrum, follows: Following, breaks: Array | None) -> Survey:
        found = self.plain(spectrum, follows, breaks).with_places(spectrum)
        if found.places.strongly_sheared and found.stage.unsteady:  # fast and slow layers take turns to lead the mean
            return self.plain(spectrum, Following.DRIFT, breaks).with_places(spectrum)
        return found

    def of(self, spectrum: Spectrum, framing: Framing, view: View) -> tuple[Spectrum, Survey]:
        """With the spectrum that was surveyed. One that is freed from a filter is too large to keep."""
        stored = self.of(spectrum, framing, View())[1] if view.unfiltered else None
        if undone := stored and stored.filter:
            spectrum = undone.undone(spectrum)
        if (framing, view) not in self._found:
            look = self._with_places if framing.windowed else self.plain
            found = look(spectrum, view.follows, np.flatnonzero(~undone.recovered) if undone else None)
            self._found[framing, view] = found.freed_from_filter_of(stored) if stored else found
        return spectrum, self._found[framing, view]
