"""Reading wx.yaml, and what its mistakes are told."""

import pytest

from wx_assets.config.project import LoadedProject
from wx_training import WxError

START = "datasets:\n  era5:\n    source: data\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "wx.yaml").write_bytes(text.encode(encoding))
    return LoadedProject.load(tmp_path / "wx.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "    chanels: [a]",
            "line 4: datasets.era5: unknown key 'chanels'. Did you mean 'channels'",
        ),
        ("    training:\n      step: 3", "line 5.*Did you mean 'steps'"),
        ("    training: {steps: 0}", "line 4: datasets.era5.training.steps: .* than 0, not 0"),
        ("    source: other", 'line 4: .*duplicate key "source"'),
        ("    channels: [a", "is not valid YAML"),
        ("    channels: [1.5]", "names or indices"),
        ("    stats: {weighting: cos}", "'area' or 'none', not 'cos'"),
        ("    splits: {val: [2001, 2002]}", "must be named 'train'"),
        ("    splits: {train: [2003, 2001]}", "starts at 2003, after its end"),
        ("    splits: {train: [2001, 2002, 2003]}", r"expected \[first, last\]"),
        ("    splits: {train: [01/02/2001, null]}", "'01/02/2001' is not a date"),
        ("    splits: {train: [2001-13-01, null]}", "is not a date"),
        ("    splits: {train: [2001, 2003], val: [2003-12-31, null]}", "train .* overlaps val"),
        ("    splits: {val_fraction: 0.5, test_fraction: 0.5}", "sum to less than 1"),
        ("    splits: {val_fraction: 0.5, sede: 1}", "Did you mean 'seed'"),
        ("  other: {}", "line 4: datasets.other: `source:` is required"),
        ("  ../up: {source: x}", "cannot name a dataset"),
        ("  ERA5: {source: x}", "too alike"),
        ("catalog: !!python/object/apply:os.getcwd []", "line 4: is not valid YAML"),
    ],
)
def test_a_mistake_is_explained_with_its_line(tmp_path, text, message):
    with pytest.raises(WxError, match=message):
        load(tmp_path, START + text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    text = (
        "catalog: mes données\ndatasets:\n  era5-eu:\n    source: [a b, {path: c, step_hours: 1}]\n"
        "    channels: [no, 10u, 3]\n    training: {learning_rate: 1e-3}\n    splits:\n"
        "      train: [[2001, '2001-06-30'], [2002-02-30, 2002-07-01 06:00:00]]\n      val: 2003\n"
    )
    project = load(tmp_path, text.replace("\n", "\r\n"), encoding)
    config = project.dataset("era5-eu")
    assert project.catalog == tmp_path.resolve() / "mes données"
    assert [source.path for source in config.source] == ["a b", "c"]
    assert config.channels == ["no", "10u", 3]
    assert config.training.learning_rate == 0.001
    assert config.splits == {
        "train": [("2001", "2001-06-30"), ("2002-02-30", "2002-07-01 06:00:00")],
        "val": [("2003", "2003")],
    }
