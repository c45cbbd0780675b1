import pytest

from aiuq_cli import UsageError
from aiuq_cli.models.formula import expression_of
from aiuq_cli.settings.config import configs_in, from_options, read_config, settle
from aiuq_cli.settings.folders import entries_for
from aiuq_cli.settings.latent import DecomposeSettings
from aiuq_cli.settings.schema import RECORDED, FitSettings

SPELLINGS = {
    ("pixel_size", 0.1): ["0.1um", "0.1 µm", "0.1 μm", "100nm", "100 NM", "0,1 microns", "1e-7 m", "0.1 um/px", ".1um"],
    ("frame_interval", 0.02): ["20 ms", "50fps", "50 Hz", "1/50 s", "0.02sec", "20 milliseconds", "20000us"],
    ("exposure", 1.5): ["1 500 ms", "1\xa0500ms"],
    ("exposure", 0): ["0", "0 ms"],
    ("level", 0.9): ["0.9", "90", "90%", "0,9"],
    ("model", "ou_fbm"): ["OU_FBM", "ou-fbm"],
    ("frames", (10, 20, 1)): ["10:20", " 10 : 20 "],
    ("q_range", (0.5, 4, "um")): ["0.5:4/um", "0.5,4/um", "0.5/um 4/um", "0.5 1/µm:4 um^-1", "0,5;4/um"],
}


def settled(**options):
    return settle(FitSettings, from_options(options))


def configured(tmp_path, text):
    (tmp_path / "run.yaml").write_bytes(text.encode())
    return settle(FitSettings, read_config(tmp_path / "run.yaml"))


@pytest.mark.parametrize(
    ("name", "value", "text"), [(*key, text) for key, texts in SPELLINGS.items() for text in texts]
)
def test_values_are_read_as_people_type_them(name, value, text):
    assert getattr(settled(**{name: text}), name) == value


@pytest.mark.parametrize("text", ["25C", "25 °C", "298.15 K", "25 celsius"])
def test_temperatures(text):
    assert settled(temperature=text, viscosity="1 mPa·s").temperature == 298.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pixel_size": "0.1"}, "--pixel-size: '0.1' needs a unit"),
        ({"pixel_size": "20ms"}, "needs a unit"),
        ({"pixel_size": "-1um"}, "not between"),
        ({"frame_interval": "0fps"}, "not between"),
        ({"frame_interval": "1,500 ms"}, "decimal or a thousands"),
        ({"model": "fmb"}, "Did you mean fbm"),
        ({"frames": "10-20"}, "START:STOP"),
        ({"q_range": "1:4"}, "with a unit"),
        ({"method": "published"}, "--particles"),
        ({"radius": "1um"}, "--temperature"),
        ({"temperature": "298C", "radius": "1um"}, "looks like kelvins. Write 298K"),
        ({"model": "bm,fbm"}, "several models are for aiuq batch"),
        ({"threads": "0"}, "--threads"),
    ],
)
def test_a_wrong_value_is_named(options, message):
    with pytest.raises(UsageError, match=message):
        settled(**options)


def test_recorded_settings_read_back_the_same():
    settings = settled(
        msd="a*t",
        start=["a=2"],
        bounds=["a=0:"],
        frames="::3",
        roi="1,2,30,40",
        q_range="1:2/px",
        temperature="25C",
        viscosity="water",
        exposure="fit",
        segment="exact",
    )
    assert settled(**settings.record(*RECORDED)) == settings


def test_yaml_is_read_as_text_and_paths_start_from_its_folder(tmp_path):
    settings = configured(
        tmp_path,
        "\ufeffFrames: 10:20\r\npixel-size: 1e-3 mm\r\nchannel: 010\r\nroi: [0, 0, 30, 40]\r\nmask: m.png\r\nz:\r\n",
    )
    assert (settings.frames[:2], settings.pixel_size, settings.channel, settings.z) == ((10, 20), 1, "010", None)
    assert settings.mask == tmp_path / "m.png"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: bm\npixel_sise: 1um\n", "line 2: pixel_sise is not a setting. Did you mean pixel_size"),
        ("\n\nmodel: fbn\n", "line 3: model: 'fbn' is not known. Did you mean fbm"),
        ("model: bm\nModel: ou\n", "line 2: model is already set on line 1"),
        ("model: [bm\n", "not valid YAML"),
        ("- bm\n", "key: value"),
        ("a: &a [x, x]\nb: [*a, *a]\n", "aliases"),
        pytest.param("#" * 1_000_001, "larger than", id="huge"),
        pytest.param("a: " + "[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_wrong_config_names_its_line(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        configured(tmp_path, text)


def test_every_config_above_a_video_applies_and_the_nearest_wins(tmp_path):
    (day := tmp_path / "day1").mkdir()
    (tmp_path / "aiuq.yaml").write_text("pixel_size: 5um\nexposure: 1ms\nmethod: ddm-opt\ntemperature: 25C\n")
    (day / "aiuq.yaml").write_text("exposure: 2ms\nmask: m.png\nout: /elsewhere\n")
    entries = entries_for(FitSettings, day / "a.tif", from_options({"pixel_size": "1um"}), {})
    found = settle(FitSettings, entries)
    assert (found.pixel_size, found.exposure, found.mask, found.out) == (5, 0.002, day / "m.png", None)
    assert configs_in(entries) == [tmp_path / "aiuq.yaml", day / "aiuq.yaml"]
    assert settle(FitSettings, entries_for(FitSettings, day / "a.tif", {}, from_options({"radius": "1um"}))).temperature
    assert "method" not in entries_for(DecomposeSettings, day / "a.tif", {}, {})


def test_a_python_model_that_is_edited_at_once_runs_as_edited(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    for factor in (2, 3):
        (tmp_path / "mine.py").write_text(f"def msd(t):\n    return {factor} * t\n")
        assert expression_of(f"{tmp_path / 'mine.py'}:msd").evaluate({"t": 1}) == factor
