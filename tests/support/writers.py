"""The formats besides NetCDF and yearly HDF5, each written by its own library."""

import io
import warnings
import zipfile

import eccodes
import h5py
import numpy as np
import zarr
from archives import write_hdf5, write_netcdf

GRIB_NAMES = {"t2m": "2t", "msl": "msl", "u10": "10u"}


def write_zarr(path, data, units="K", **options):
    dataset = data.to_dataset("channel") if "channel" in data.dims else data
    dataset = dataset.assign(
        {name: each.assign_attrs(units=units) for name, each in dataset.items()}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dataset.to_zarr(path, **options)


def grib_message(field, name, *, edition=2, time=None, **keys):
    """`field` is (lat, lon), on an even grid. Values are kept exactly, unless `keys` pack them."""
    message = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
    moment = np.datetime64(field.time.values if time is None else time, "m").item()
    lat, lon = field.lat.values, field.lon.values
    settings = {
        "Ni": len(lon),
        "Nj": len(lat),
        "jScansPositively": int(lat[0] < lat[-1]),
        "latitudeOfFirstGridPointInDegrees": lat[0],
        "latitudeOfLastGridPointInDegrees": lat[-1],
        "longitudeOfFirstGridPointInDegrees": lon[0],
        "longitudeOfLastGridPointInDegrees": lon[-1],
        "iDirectionIncrementInDegrees": lon[1] - lon[0],
        "jDirectionIncrementInDegrees": abs(lat[1] - lat[0]),
        "dataDate": int(f"{moment:%Y%m%d}"),
        "dataTime": int(f"{moment:%H%M}"),
        "shortName": GRIB_NAMES.get(name, name),
        "missingValue": 1e30,
        "bitmapPresent": int(field.isnull().any()),
        **({} if "bitsPerValue" in keys else {"packingType": "grid_ieee"}),
    }
    for key, value in (settings | keys).items():
        eccodes.codes_set(message, key, value.item() if hasattr(value, "item") else value)
    eccodes.codes_set_values(message, field.astype("f8").fillna(1e30).values.ravel())
    content = eccodes.codes_get_message(message)
    eccodes.codes_release(message)
    return content


def write_grib(path, data, **keys):
    fields = (field for frame in data for field in frame)
    path.write_bytes(b"".join(grib_message(f, f.channel.item(), **keys) for f in fields))


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    """`members` holds the data or the bytes for each name."""
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            if not isinstance(data, bytes):
                write_netcdf(scratch := path.with_name(".member"), data, "")
                data = scratch.read_bytes()
                scratch.unlink()
            archive.writestr(name, data)


def write_anemoi(path, data, **attrs):
    group = zarr.create_group(path, zarr_format=2)
    lat, lon = np.meshgrid(data.lat, data.lon, indexing="ij")
    cells = data.values.reshape(*data.shape[:2], 1, -1)
    group.create_array("data", data=cells, chunks=(1, *cells.shape[1:]), fill_value=np.nan)
    group.create_array("dates", data=data.time.values.astype("M8[s]"))
    group.create_array("latitudes", data=lat.ravel())
    group.create_array("longitudes", data=lon.ravel())
    group.create_array("mean", data=data.mean(("time", "lat", "lon")).values)
    group.attrs.update({"variables": data.channel.values.tolist(), **attrs})


def write_virtual(path, data, parts):
    """Makani's way to join years. Their files go in the folder `parts`."""
    layout, half = h5py.VirtualLayout(data.shape, "f4"), len(data) // 2
    for name, span in (("one.h5", slice(half)), ("two.h5", slice(half, None))):
        write_hdf5(parts / name, data[span])
        layout[span] = h5py.VirtualSource(str(parts / name), "fields", data[span].shape)
    write_hdf5(path, data)
    with h5py.File(path, "a") as file:
        del file["fields"]
        file.create_virtual_dataset("fields", layout)


def write_npz(path, data):
    """For examples/npz_reader.py."""
    axes = {name: data[name].values for name in ("time", "lat", "lon")}
    np.savez(content := io.BytesIO(), fields=data.values, channel=data.channel.values, **axes)
    path.write_bytes(content.getvalue())


def raw_grib(values, edition=2, **keys):
    """One message of the `values` in the order given, NaN as missing. `keys` are set in order."""
    message = eccodes.codes_grib_new_from_samples(f"GRIB{edition}")
    values = np.ravel(values).astype("f8")
    packing = {
        "bitsPerValue": 24,
        "missingValue": 1e30,
        "bitmapPresent": int(np.isnan(values).any()),
    }
    for key, value in (keys | packing | keys).items():
        if isinstance(value, list):
            eccodes.codes_set_array(message, key, value)
        elif key != "packingType":
            eccodes.codes_set(message, key, value)
    eccodes.codes_set_values(message, np.nan_to_num(values, nan=1e30))
    if "packingType" in keys:
        eccodes.codes_set(message, "packingType", keys["packingType"])
    content = eccodes.codes_get_message(message)
    eccodes.codes_release(message)
    return content


def grib2_sections(message):
    """The bytes of each section of a message with one field, by its number."""
    sections, at = {}, 16
    while at < len(message) - 4:
        length = int.from_bytes(message[at : at + 4])
        sections[message[at + 4]] = message[at : at + length]
        at += length
    return sections


def grib2_of(sections):
    """A meteorological message of these sections, which may make up several fields."""
    body = b"".join(sections) + b"7777"
    return b"GRIB\0\0\0\2" + (16 + len(body)).to_bytes(8) + body
