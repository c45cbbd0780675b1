"""A result as Python users hold it: its numbers, and the ways to show it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from aiuq_cli.report.terminal import result_lines
from aiuq_cli.results import result
from aiuq_cli.results.curves import Moduli, Msd
from aiuq_cli.results.estimate import Estimate
from aiuq_cli.settings.config import Entry, settle
from aiuq_cli.settings.schema import Figures
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.spelling import nearest

if TYPE_CHECKING:
    import pandas

    from aiuq_cli.report.drawing import Chart


def _chosen[Item](items: Mapping[str, Item], name: str | None, kind: str) -> Item:
    if not items:
        raise UsageError(f"This result has no {kind}.")
    if name is not None and name not in items:
        raise UsageError(f"This result has no {kind} named {name}. {nearest(name, items)}")
    return items[name or next(iter(items))]


@dataclass(frozen=True, eq=False, repr=False)
class Result(Mapping[str, Any]):
    """The content of result.json, read as a mapping. Every field of `typed` is also an attribute of its own."""

    typed: result.Result

    @property
    def parameters(self) -> dict[str, Estimate]:
        return self.typed.parameters

    @property
    def msd(self) -> Msd:
        """Its arrays are empty if the result has no MSD."""
        return self.typed.msd

    @property
    def moduli(self) -> Moduli | None:
        """None unless a temperature and a radius were given."""
        return self.typed.moduli

    @property
    def warnings(self) -> dict[str, str]:
        """Messages by code, with a line for each time that the code was raised. `notices` lists them one by one."""
        notices = self.typed.notices
        return {code: "\n".join(one.message for one in notices if one.code == code) for code, _ in notices}

    def to_dataframe(self, table: str | None = None) -> pandas.DataFrame:
        """The main table, or the one of this name, such as "msd" or "moduli". It needs pandas."""
        try:
            import pandas
        except ModuleNotFoundError as error:
            raise UsageError("to_dataframe needs pandas. Install it with: pip install pandas") from error
        return pandas.DataFrame(_chosen({one.name: one for one in self.typed.tables()}, table, "table").flat())

    def figures(self, **style: Any) -> dict[str, Chart]:
        """Every Matplotlib figure of the report, by name. The keywords are `figure_width` and `font_size`."""
        from aiuq_cli.report.figures import figures_of

        return figures_of(self.typed, settle(Figures, {name: Entry(value, name) for name, value in style.items()}))

    def plot(self, figure: str | None = None, **style: Any) -> Chart:
        """The main figure, or the one of this name."""
        return _chosen(self.figures(**style), figure, "figure")

    def _repr_html_(self) -> str:
        from aiuq_cli.report.markup import summary

        return "".join(summary(self.typed))

    def __repr__(self) -> str:
        return "\n".join(result_lines(self.typed))

    def __getattr__(self, name: str) -> Any:
        if name == "typed" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.typed, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *vars(self.typed)]

    def __getitem__(self, key: str) -> Any:
        return self.typed[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.typed)

    def __len__(self) -> int:
        return len(self.typed)
