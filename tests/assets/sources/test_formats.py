"""The quirks of GRIB, Zarr, virtual HDF5 and other wx datasets."""

import shutil
import sys

import eccodes
import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from archives import Site, assert_holds, weather, write_hdf5, write_netcdf
from writers import grib_message, write_anemoi, write_npz, write_virtual, write_zarr

from wx_assets.pipeline.status import status
from wx_assets.pipeline.store import zarr_store
from wx_training import WxError

pytestmark = pytest.mark.usefixtures("short_shards")


def _cfgrib(path, **keys):
    options = {"indexpath": "", "filter_by_keys": keys}
    return xr.load_dataset(path, engine="cfgrib", backend_kwargs=options, decode_timedelta=True)


class TestGrib:
    field = weather(steps=1)[0, 0]

    @pytest.mark.parametrize("edition", [1, 2])
    def test_levels_of_several_types_share_a_file(self, site, edition):
        kinds = [("t", "isobaricInhPa", 850), ("t", "isobaricInhPa", 100), ("t", "hybrid", 100)]
        messages = [
            grib_message(
                self.field + n,
                name,
                edition=edition,
                bitsPerValue=12,
                typeOfLevel=kind,
                level=level,
            )
            for n, (name, kind, level) in enumerate(kinds)
        ]
        heading = b"\x01\r\r\n123\r\r\nHTXA85 ECMF\r\r\n"
        (path := site.data / "f").write_bytes(heading + bytes(40).join(messages) + bytes(7))
        found = site.built().to_xarray()[0]
        assert found.channel.values.tolist() == ["t_100", "t_850", "t_hybrid_100"]
        aloft = _cfgrib(path, typeOfLevel="isobaricInhPa").t.sortby("isobaricInhPa")
        np.testing.assert_array_equal(found, [*aloft, _cfgrib(path, typeOfLevel="hybrid").t])

    def test_another_type_of_level_does_not_continue_a_series(self, site):
        (site.data / "a").write_bytes(grib_message(self.field, "t", typeOfLevel="surface"))
        (site.data / "b").write_bytes(
            grib_message(self.field, "t", typeOfLevel="tropopause", step=6)
        )
        with pytest.raises(WxError, match="'t' is instant at tropopause, but in data/a .* surface"):
            site.build()

    def test_a_message_with_two_fields_gives_both(self, site):
        winds = weather(steps=1, channels=["u10", "v10"])
        one, two = (grib_message(f, n) for f, n in zip(winds[0], ("10u", "10v"), strict=True))
        message = eccodes.codes_new_from_message(two)
        body = one[16:-4] + two[eccodes.codes_get(message, "offsetSection4") :]
        (site.data / "f").write_bytes(one[:8] + (16 + len(body)).to_bytes(8) + body)
        assert_holds(site.built(), winds)

    def test_an_old_message_over_8_mib_is_read(self, site):
        field = weather(steps=1, shape=(1801, 3600), channels="a")[0, 0]
        message = grib_message(field, "2t", edition=1, bitsPerValue=24)
        assert len(message) > 1 << 24
        (site.data / "f").write_bytes(message * 2)
        found = site.built(region={"lat": [-90, -89]}).to_xarray()
        np.testing.assert_allclose(found[0, 0], field[-11:], atol=1e-4)

    @pytest.mark.parametrize("kept", [slice(-9), slice(5, None), slice(-1000)])
    def test_a_damaged_file_is_refused(self, site, kept):
        one, two = (grib_message(f, "2t") for f in weather(steps=2, shape=(19, 36))[:, 0])
        (site.data / "f").write_bytes(one + two[kept])
        with pytest.raises(WxError, match="data/f: cannot be read .the message .* byte"):
            site.build()

    def test_without_eccodes_the_extra_is_named(self, site, monkeypatch):
        (site.data / "f").write_bytes(grib_message(self.field, "2t"))
        monkeypatch.setitem(sys.modules, "wx_assets.sources.formats.grib", None)
        with pytest.raises(WxError, match="data/f: is GRIB, which needs wx's extra 'grib'"):
            site.build()


class TestZarr:
    truth = weather(steps=300)
    frame = truth[0].nbytes

    @pytest.fixture
    def store(self, site):
        encoding = {name: {"chunks": (4, 5, 8), "compressors": None} for name in "abc"}
        write_zarr(site.data / "s", self.truth[:280], encoding=encoding)
        return site.data / "s"

    def read(self, site):
        return sum(outcome.source_bytes_read for outcome in site.build().values())

    def test_an_append_reads_the_last_block_alone(self, site, store):
        site.build()
        write_zarr(store, self.truth[280:], append_dim="time")
        changed = status(site.project, "era5")["files"]["changed"]
        assert changed == [f"data/s/{name}#256" for name in "abc"]
        assert self.read(site) == 2 * (300 - 256) * self.frame
        assert_holds(site.open(), self.truth)

    def test_only_chosen_chunks_count(self, site, store):
        site.configure(channels=["b"], period="2001-01-03")
        assert self.read(site) == 2 * 4 * self.frame // 3
        for other in ("a/c/2/0/0", "b/c/3/0/0"):
            (store / other).write_bytes(b"damaged")
        assert self.read(site) == 0
        (store / "b/c/2/0/0").write_bytes(b"damaged")
        with pytest.raises(WxError, match="data/s/b#0: cannot be read"):
            site.build()

    def test_a_chunk_that_changes_during_the_build_is_read_again(self, site, store, monkeypatch):
        take_inventory = zarr_store.take_inventory

        def meddle(*arguments):
            monkeypatch.setattr(zarr_store, "take_inventory", take_inventory)
            shutil.copy(store / "a/c/1/0/0", store / "a/c/0/0/0")
            return take_inventory(*arguments)

        monkeypatch.setattr(zarr_store, "take_inventory", meddle)
        np.testing.assert_array_equal(site.built().to_xarray()[:4, 0], self.truth[4:8, 0])
        assert self.read(site) == 0

    @pytest.mark.parametrize("version", [2, 3])
    def test_packing_and_fill_values_apply(self, site, version):
        data = weather(channels="ab")
        data[1, :, 0, 0] = np.nan
        packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 90, "_FillValue": -99}
        encoding = {"a": packing, "b": {"_FillValue": -9999.0}}
        write_zarr(site.data / "s", data, encoding=encoding, zarr_format=version)
        decoded = xr.open_zarr(site.data / "s", chunks=None).to_dataarray("channel")
        assert_holds(site.built(), decoded.transpose("time", ...).astype("f4"))

    def test_a_lost_chunk_is_blank_or_else_warned_of(self, site):
        write_zarr(site.data / "s", weather(), encoding={"a": {"chunks": (4, 5, 8)}})
        (site.data / "s/a/c/1/0/0").unlink()
        assert "'a' is blank at 2001-01-02T00:00" in site.warnings()[0]
        metadata = site.data / "s/a/zarr.json"
        metadata.write_text(metadata.read_text().replace('"fill_value": "NaN"', '"fill_value": 0'))
        assert "data/s/a#0: some chunks are not there, and read as 0" in site.warnings()[0]

    def test_an_anemoi_store_whose_cells_form_no_rows_is_a_list_of_points(self, site):
        write_anemoi(site.data / "s", truth := weather())
        zarr.open_array(site.data / "s" / "latitudes")[3] = 80
        np.testing.assert_array_equal(site.built().to_xarray(), truth.values.reshape(40, 3, -1))


def test_a_virtual_dataset_follows_the_files_behind_it(site):
    write_virtual(site.data / "all.h5", truth := weather(), site.root / "years")
    site.build()
    truth[25] += 1
    write_hdf5(site.root / "years" / "two.h5", truth[20:])
    assert not status(site.project, "era5")["up_to_date"]
    assert_holds(site.built(), truth)
    with h5py.File(site.root / "years" / "two.h5", "a") as file:
        file.move("fields", "other")
    with pytest.raises(WxError, match=r"two\.h5, which does not hold 'fields'"):
        site.build()


def test_a_cut_of_another_dataset_follows_it_and_keeps_its_static_fields(site, tmp_path):
    group, truth = Site(tmp_path / "group"), weather(steps=200)
    height = truth[0, 0].reset_coords(drop=True)
    first = group.built(truth[:150].to_dataset("channel").assign(height=height), encoding="int16")
    source, cut = {"path": "group/catalog"}, {"region": {"lat": [0, 90]}}
    ds = site.built(source=source, **cut)
    assert_holds(ds, first.to_xarray()[:, :, :3].load())
    assert ds.units == first.units
    np.testing.assert_array_equal(ds.static["height"], height[:3])
    write_netcdf(group.data / "more.nc", truth[150:])
    group.build()
    assert site.build()["zarr_store"].source_bytes_read == truth[128:, :, :3].nbytes
    assert site.built(source=source | {"version": first.version}, **cut).version == ds.version
    with pytest.raises(WxError, match="an int16 store of wx. Point `source` at its catalog"):
        site.built(source=str(first.store_path))


def test_a_reader_that_fails_or_changes_is_noticed(site):
    write_npz(site.data / "f.npz", weather())
    (module := site.root / "failing_reader.py").write_text("def read(file): return 1 / 0")
    site.configure(source={"path": "data", "reader": "failing_reader:read"})
    with pytest.raises(WxError, match=r"f\.npz: the reader .* failed on it \(ZeroDivisionError"):
        site.build()
    before = site.folder.versions("file_fingerprints")
    module.write_text(module.read_text() + "\n")
    with pytest.raises(WxError):
        site.build()
    assert len(site.folder.versions("file_fingerprints")) == len(before) + 1
