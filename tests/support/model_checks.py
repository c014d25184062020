"""Holding a dataset's store, statistics and batches against those of `model_dataset`."""

import numpy as np
from model_dataset import FULL_HOUR, ModelScaling, forcings_at, mean_and_deviation
from numpy.testing import assert_allclose, assert_array_equal

from wx_training import Stream

FILL = -9.0  # For missing points.


def check_grid(found, grid, part):
    """Check the coordinates and the areas of a dataset or a stream."""
    lat, lon = found.lat, found.lon
    if lat.ndim < part.ndim:
        lat, lon = np.meshgrid(lat, lon, indexing="ij")
    assert lat.shape == part.shape
    assert_allclose(lat, grid.lat[part], atol=1e-4)
    assert_allclose((lon - grid.lon[part] + 180) % 360, 180, atol=1e-4)
    areas = grid.areas[part]
    assert_allclose(found.area_weights, areas / areas.mean(), rtol=2 * grid.error)


def check_store(ds, model, is_packed):
    """Check the stored values, and return the model with them in place of its own."""
    assert list(ds.channels) == model.channels
    assert_array_equal(ds.times, model.times)
    check_grid(ds, model.grid, model.part)
    found, expected = ds.to_xarray().values, model.values[..., model.part]
    is_certain = ~np.broadcast_to(model.in_doubt, model.values.shape)[..., model.part]
    assert is_certain.mean() > 0.5
    for channel, name in enumerate(model.channels):
        compared = is_certain[:, channel]
        values = expected[:, channel][compared]
        error = (0 if name == "ptype" else model.error) + (1e-5 if is_packed else 0)
        tolerance = error * (np.nanmax(values) - np.nanmin(values))
        assert_allclose(found[:, channel][compared], values, 2e-7, tolerance, err_msg=name)
    return model.with_values(found)


def check_statistics(ds, train, methods, is_packed):
    """Check them against the model of the training split, and return the scaling that follows."""
    areas = np.zeros(len(train.grid.lat))
    areas[train.part] = ds.area_weights
    scaling = ModelScaling(train, areas, methods)
    expected = {name: getattr(scaling, name) for name in ("mean", "std", "min", "max")}
    changes = [mean_and_deviation(train.changes(stride), areas) for stride in (1, 2)]
    expected["diff_mean"], expected["diff_std"] = np.swapaxes(changes, 0, 1)
    tolerance = 1e-4 if is_packed else 1e-6  # Some describe the values before they were packed.
    for name, values in expected.items():
        misses = (ds.stats[name].values - values) / scaling.std
        assert_allclose(misses, 0, atol=tolerance, equal_nan=False, err_msg=name)

    assert_array_equal(ds.stats["count"], np.isfinite(train.values).sum(axis=(0, 2)))
    time_mean = np.ma.masked_invalid(train.values[..., train.part]).mean(axis=0).filled(np.nan)
    assert_allclose(ds.stats["time_mean"], time_mean, rtol=1e-6, atol=tolerance)
    return scaling


def check_stream(ds, scaling, options, paired):
    """Check that a pass has each window of the training split once, with the right values.

    `options` are keywords of `Stream`. `paired` is None, or a dataset, its model and its scaling.
    """
    train = scaling.train
    part = train.cut_to_region(options["region"]).part if "region" in options else train.part
    windows = train.windows(options["history"] + options["num_steps"], options.get("stride", 1))
    if paired:
        other, other_model, other_scaling = paired
        windows = windows[np.isin(windows, other_model.times).all(axis=1)]
        options = options | {"paired": {"other": other}}
    with Stream(ds, batch_size=8, passes=1, drop_last=False, fill_nan=FILL, **options) as stream:
        check_grid(stream, train.grid, part)
        found = _joined(list(stream))

    times = found["times"].astype("M8[h]")
    assert_array_equal(times[times[:, 0].argsort()], windows)
    parts = [part] * len(times)
    if "crop" in options:
        parts = _crops(train.grid, part, found["origins"], options["crop"])
    inputs, targets = _inputs_and_targets(scaling, times, options)
    _check_field(found["inputs"], inputs, parts)
    _check_field(found["targets"], targets, parts)
    for place, name in enumerate(options.get("forcings", ())):
        expected = [[forcings_at(time, train.grid)[name] for time in each] for each in times]
        unit = FULL_HOUR if name == "tisr" else 1
        _check_field(found["forcings"][:, :, place] / unit, np.array(expected), parts)
    if paired:
        values = other_model.at(times)
        expected = other_scaling.states(values) if options["normalize"] else values
        _check_field(found["other"], expected, [other_model.part] * len(times))


def _joined(batches):
    """Each field of all batches as one NumPy array, without the padding."""
    pieces = {}
    for batch in batches:
        names = ("times", "inputs", "targets", "forcings", "origins")
        fields = {name: getattr(batch, name) for name in names} | dict(batch.paired or {})
        for name, field in fields.items():
            if field is not None:
                pieces.setdefault(name, []).append(np.asarray(field)[np.asarray(batch.mask)])
    return {name: np.concatenate(arrays) for name, arrays in pieces.items()}


def _crops(grid, part, origins, shape):
    """Each window's points. Only on a global grid may they go round its last column."""
    is_global = np.ptp(grid.lon[part]) > 300
    assert (origins + shape <= (len(part), np.inf if is_global else part.shape[1])).all()
    return [np.roll(part, -origin, axis=(0, 1))[: shape[0], : shape[1]] for origin in origins]


def _inputs_and_targets(scaling, times, options):
    history, channels = options["history"], scaling.train.channels
    values = scaling.train.at(times)
    if options["normalize"]:
        states = scaling.states(values)
        changes = scaling.differences(values, options.get("stride", 1))
    else:
        states, changes = values, np.diff(values, axis=1)
    inputs = states[:, :history]
    targets = changes[:, history - 1 :] if options.get("differences") else states[:, history:]
    input_names = options.get("channels", channels)
    target_names = options.get("target_channels", input_names)
    return (
        inputs[:, :, [channels.index(name) for name in input_names]],
        targets[:, :, [channels.index(name) for name in target_names]],
    )


def _check_field(found, expected, parts):
    """`expected` is (window, ..., point) on the whole grid. `parts` has each window's points."""
    cut = np.stack([window[..., part] for window, part in zip(expected, parts, strict=True)])
    assert found.shape == cut.shape
    assert_allclose(found, np.nan_to_num(cut, nan=FILL), atol=4e-4)
