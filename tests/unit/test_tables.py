"""Tables and sample sheets as people save them."""

import pytest

from aiuq_cli import InputError
from aiuq_cli.batch.sheet import read_sheet
from aiuq_cli.settings.config import settle
from aiuq_cli.settings.schema import FitSettings
from aiuq_cli.tables.reading import is_named, read_table


def table_of(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    return read_table(tmp_path / "table.csv", lambda cells, _: any(is_named(cell, "y") for cell in cells), "y")


def sheet_of(tmp_path, text):
    (tmp_path / "sheet.csv").write_text(text)
    return read_sheet(tmp_path / "sheet.csv")


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x;y\n1.000;2,1\n2.500;3\n", [1000, 2500]),
        ("x;y\n1.000;2.1\n2.500;3\n", [1, 2.5]),
        ("x;y\n1,500;2,1\n", [1.5]),
        ("x;y\n1.234,5;2\n1.234.567;3\n", [1234.5, 1234567]),
        ('x,y\n"1,500",2.1\n"1,234.5",3\n', [1500, 1234.5]),
        ('x,y\n1.250,"1,2"\n0.5,3\n', [1.25, 0.5]),
        ("x,y\n1.000,2\n", [1]),
    ],
)
def test_a_file_has_one_number_format(tmp_path, text, x):
    assert table_of(tmp_path, text).numbers(0) == x


@pytest.mark.parametrize(
    "text", ["x;y\n1,500;2\n", "x;y;z\n1.000;2,1;0.5\n", "x;y\n0.5;2\n0,7;3\n", 'x,y\n1.250,"1,2"\n']
)
def test_a_number_that_could_be_two_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"line 2, column x: .*(decimal|thousands)"):
        table_of(tmp_path, text).numbers(0)


def test_choosing_rows_keeps_the_format_of_the_file(tmp_path):
    assert table_of(tmp_path, "x;y\n1.000;2\n2.000;3,5\n").where({0: "1000"}).numbers(0) == [1000]


@pytest.mark.parametrize("head", ["t,T,y", "t (s),T (K),y", "t,T,y\ns,K,um^2/s", "Run 4\nt,T,y\n[s],[K],[-]"])
def test_t_and_capital_t_are_two_columns_and_units_may_have_a_row(tmp_path, head):
    table = table_of(tmp_path, f"{head}\n1,300,5\n2,310,6\n")
    assert [table.numbers(table.place(name)) for name in "tTy"] == [[1, 2], [300, 310], [5, 6]]
    assert table.header[0] == ("t" if head == "t,T,y" else "t (s)")


def test_a_row_of_data_is_not_taken_for_units(tmp_path):
    assert len(table_of(tmp_path, "sex,y\nm,NA\nf,1.7\n").rows) == 2
    with pytest.raises(InputError, match=r"'oops' is not a number"):
        table_of(tmp_path, "x,y\noops,s\n1,2\n").numbers(0)


@pytest.mark.parametrize(
    ("heading", "cell", "setting", "value"),
    [
        *((heading, "0,1", "pixel_size", 0.1) for heading in ("pixel size in um", "um/px", "µm per pixel")),
        *((heading, "100", "pixel_size", 0.1) for heading in ("Pixel size / nm", "px_size_nm", "Scale [nm/pixel]")),
        *((heading, "20", "frame_interval", 0.02) for heading in ("dt (ms)", "frame time (ms)", "ms/frame", "Δt, ms")),
        *((heading, "50", "frame_interval", 0.02) for heading in ("FPS", "frame rate (Hz)", "frames per second")),
        ("bead radius (um)", "0,5", "radius", 0.5),
        ("radius (nm)", "1.000", "radius", 1),
        ("sample", "planar", "sample", "planar"),
        ("NA", "1,2", "na", 1.2),
    ],
)
def test_a_plain_heading_becomes_a_setting(tmp_path, heading, cell, setting, value):
    sheet = sheet_of(tmp_path, f"video;{heading};temp (°C);viscosity error\na.tif;{cell};25,5;x\n")
    entries = {name: entry for name, entry in sheet.rows[0].entries.items() if setting in (name, "radius")}
    assert getattr(settle(FitSettings, entries), setting) == value
    assert sheet.settings == {heading: setting, "temp (°C)": "temperature"}


def test_a_sheet_may_have_a_row_of_units(tmp_path):
    (row,) = sheet_of(tmp_path, "video,pixel size,salt\n,nm,mM\na.tif,100,5\n").rows
    assert (row.entries["pixel_size"].value, row.columns["salt (mM)"]) == ("100nm", "5")


@pytest.mark.parametrize(
    "heading",
    ["camera pixel size (um)", "px/um", "scale (um)", "acquisition rate (Hz)", "exposure to UV", "hydrodynamic radius"],
)
def test_a_near_miss_is_refused_by_name_unless_it_is_called_a_note(tmp_path, heading):
    with pytest.raises(InputError, match="nearly the setting") as refusal:
        sheet_of(tmp_path, f"video,{heading}\na.tif,6.5\n")
    assert heading in str(refusal.value)
    assert sheet_of(tmp_path, f"video,note: {heading}\na.tif,6.5\n").settings == {}


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("sample", "weak gel"), ("Na", "1"), ("NA (mM)", "1"), ("contrast", "good"), ("regions", "3"), ("salt (mM)", "1")],
)
def test_everyday_words_stay_notes(tmp_path, heading, cell):
    sheet = sheet_of(tmp_path, f"video,{heading}\na.tif,{cell}\n")
    assert (sheet.notes, sheet.rows[0].entries) == ([heading], {})
