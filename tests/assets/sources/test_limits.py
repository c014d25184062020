"""Small files that claim to be huge are refused, by a process that could not hold them."""

import json
import zipfile

import h5py
import netCDF4
import pytest
import zarr
from archives import Site, assert_holds, run_python, weather
from writers import write_zip

BUILD_EACH = """
import json, resource, sys
from pathlib import Path
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_assets.config.project import LoadedProject
from wx_training import WxError

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for folder in sys.argv[1:]:
    try:
        build_dataset(BuildRequest(LoadedProject.load(Path(folder)), "era5"))
    except WxError as error:
        print(json.dumps(str(error)))
"""


def _zip_bomb(site):
    with zipfile.ZipFile(site.data / "f.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("f.nc", b"CDF\x01" + bytes(80 << 20))


def _hdf5(*shape):
    def write(site):
        with h5py.File(site.data / "2001.h5", "w") as file:
            file.create_dataset("fields", shape, "f4", chunks=(1, 1, 1, 1)).attrs["time_step"] = 6

    return write


def _netcdf(site):
    with netCDF4.Dataset(site.data / "f.nc", "w") as file:
        for name in ("time", "lat", "lon"):
            file.createDimension(name, 1 << 31)
            file.createVariable(name, "f8", (name,), chunksizes=(9,))
        file.createVariable("t", "f4", ("time", "lat", "lon"), chunksizes=(1, 9, 9))


def _zarr(site):
    group, axes = zarr.create_group(site.data / "s"), ("time", "lat", "lon")
    group.create_array(
        "t", shape=(1, 10**5, 10**5), chunks=(1, 9, 9), dtype="f4", dimension_names=axes
    )
    grid = {"lat": {"first": -50, "step": 1e-3}, "lon": {"first": 0, "step": 1e-3}}
    site.configure(source={"path": "data", "start": 2001, "step_hours": 6, **grid})


def _aliases(site):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else '1'] * 10)}]" for n in range(12)]
    site.config.write_text("\n".join(lines) + "\ndatasets: {era5: {source: data, channels: *a11}}")


def _data_json(site):
    _hdf5(4, 1, 3, 4)(site)
    with (site.data / "data.json").open("wb") as file:
        file.truncate(4 << 30)


def _long_yaml(site):
    with site.config.open("wb") as file:
        file.truncate(4 << 30)


BOMBS = [
    ("a zip that expands to 83,886,084 bytes", _zip_bomb),
    ("one time step would take 80.0 GB", _hdf5(4, 1, 10**5, 2 * 10**5)),
    ("claims 4,000,000,000 time steps", _hdf5(4 * 10**9, 1, 3, 4)),
    ("claims 1,000,000,000 channels", _hdf5(4, 10**9, 3, 4)),
    ("claims 2,147,483,648 coordinates", _netcdf),
    ("one time step would take 40.0 GB", _zarr),
    ("aliases expand to more than", _aliases),
    ("aliases expand to more than", lambda site: site.config.write_text("a: &a [*a]")),
    ("is not valid YAML", lambda site: site.config.write_text("[" * 2000)),
    ("over 256 KiB", _long_yaml),
    ("over the limit of 16 MiB", _data_json),
]


@pytest.mark.integration
def test_each_limit_refuses_under_a_cap_on_memory(tmp_path):
    sites = [Site(tmp_path / str(number)) for number in range(len(BOMBS))]
    for site, (_, write) in zip(sites, BOMBS, strict=True):
        write(site)
    errors = run_python(BUILD_EACH, *(site.root for site in sites)).splitlines()
    for error, (expected, _) in zip(errors, BOMBS, strict=True):
        assert expected in json.loads(error)


def test_a_zips_member_names_reach_no_disk(site, tmp_path):
    truth, names = weather(), ["../../up.nc", f"{tmp_path}/absolute.nc", "a\\..\\..\\back.nc"]
    write_zip(site.data / "f.zip", {name: truth[:, [at]] for at, name in enumerate(names)})
    assert_holds(site.built(), truth)
    assert not list(tmp_path.rglob("*.nc")) + list(tmp_path.parent.glob("*.nc"))
