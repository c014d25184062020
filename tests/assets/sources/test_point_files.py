"""Meshes, HEALPix and stations in NetCDF and Zarr, and the files that hold only a grid."""

import eccodes
import meshes
import numpy as np
import pytest
import xarray as xr
import zarr
from archives import weather, write_netcdf
from meshes import fields, with_attrs
from point_archives import point_weather
from raw_fields import described
from writers import raw_grib

from wx_assets.init.inspection import init_project
from wx_training import WxError

TRUTH = point_weather(steps=4, channels="ab", points=meshes.COUNT)
ON_NODES = point_weather(steps=4, channels="n", points=len(meshes.NODE_LAT))


def _described(folder, dataset):
    dataset.to_netcdf(folder / "f.nc", format="NETCDF3_64BIT")
    return described(folder / "f.nc")


def _ugrid(**options):
    faces = with_attrs(fields(TRUTH, "faces"), mesh="mesh", location="face")
    nodes = with_attrs(fields(ON_NODES, "nodes"), mesh="mesh", location="node")
    return nodes.merge(faces).merge(meshes.ugrid_mesh(**options))


def _stations():
    dataset = TRUTH.rename(point="id").to_dataset("channel")
    names = np.array([f"WMO {number}" for number in range(meshes.COUNT)], "S")
    dataset.coords["name"] = ("id", names, {"cf_role": "timeseries_id"})
    return dataset.assign_coords(alt=("id", np.arange(meshes.COUNT, dtype="f4")))


class TestMeshes:
    @pytest.mark.parametrize("layout", ["icon", "mpas", "ugrid"])
    def test_a_cell_with_fewer_corners_repeats_its_last(self, tmp_path, layout):
        dataset = {
            "icon": fields(TRUTH, "cell").merge(meshes.icon_grid()),
            "mpas": fields(TRUTH, "nCells").merge(meshes.mpas_mesh()),
            "ugrid": _ugrid().drop_vars("n"),
        }[layout]
        corners = _described(tmp_path, dataset).pieces[0].points.corners
        last = meshes.NODES[np.arange(meshes.COUNT), meshes.CORNER_COUNTS - 1]
        nodes = np.where(meshes.NODES < 0, last[:, None], meshes.NODES)
        np.testing.assert_allclose(corners, np.c_[meshes.NODE_LAT, meshes.NODE_LON][nodes])

    def test_faces_without_coordinates_lie_amid_their_nodes(self, tmp_path):
        piece = _described(tmp_path, _ugrid(centres=False).drop_vars("n")).pieces[0]
        assert np.abs(piece.lat - meshes.LAT).max() < 10

    @pytest.mark.parametrize("name", ["f.nc", "f.zarr"])
    def test_variables_on_nodes_are_taken_only_by_name(self, site, name):
        if name == "f.nc":
            _ugrid().to_netcdf(site.data / name)
        else:
            _ugrid().to_zarr(site.data / name, zarr_format=2)
        assert any("left out 'n', because it lies on vertices" in line for line in site.warnings())
        assert site.open().channels == ("a", "b")
        on_nodes = site.built(channels=["n"])
        np.testing.assert_array_equal(on_nodes.to_xarray(), ON_NODES)
        np.testing.assert_allclose(on_nodes.lat, meshes.NODE_LAT, atol=5e-5)

    def test_a_variable_on_edges_without_coordinates_is_named(self, tmp_path):
        dataset = fields(TRUTH, "cell").merge(meshes.icon_grid()).merge(fields(ON_NODES, "edge"))
        assert _described(tmp_path, dataset).without_grid == ["n"]

    def test_a_mesh_on_a_plane_is_refused(self, tmp_path):
        dataset = fields(TRUTH, "nCells").merge(meshes.mpas_mesh()).assign_attrs(on_a_sphere="NO")
        assert "on a plane" in _described(tmp_path, dataset).refused["a"]

    def test_points_beside_a_grid_leave_its_dataset_as_it_was(self, site):
        """The release passed over variables whose coordinates it did not know."""
        gridded = weather(steps=4, channels="g")
        version = site.built(gridded).version
        on_cells = fields(TRUTH, "nCells").merge(meshes.mpas_mesh())
        on_cells["odd"] = on_cells.a.expand_dims(tracer=2)
        on_cells["depth_of_cell"] = on_cells.a[0].drop_vars("time")
        both = with_attrs(gridded.to_dataset("channel"), units="K").merge(on_cells)
        both.to_netcdf(site.data / "all.nc")
        assert any("left out 'a', 'b', 'odd'" in line for line in site.warnings())
        assert site.open().version == version
        with pytest.raises(WxError, match="cannot take 'odd', because its axis 'tracer'"):
            site.built(channels=["odd"])


class TestStations:
    @pytest.mark.parametrize("dims", [("time", "id"), ("id", "time")])
    def test_they_build_with_either_axis_first(self, site, dims):
        ds = site.built(_stations().transpose(*dims))
        np.testing.assert_array_equal(ds.to_xarray(), TRUTH)
        assert list(ds.static) == ["alt"]
        assert described(site.data / "all.nc").pieces[0].points.are_stations

    def test_their_names_may_label_their_axis(self, site):
        named = _stations().swap_dims(id="name").expand_dims(level=[500, 850])
        named.to_netcdf(site.data / "f.nc")
        assert described(site.data / "f.nc").pieces[0].channels == ["a_500", "a_850"]
        one = described(site.data / "f.nc", select={"name": "WMO 3"})
        assert "Set `region` instead" in one.refused["a"]

    @pytest.mark.parametrize(
        "link",
        [
            ("id", np.full(meshes.COUNT, 4, "i4"), {"sample_dimension": "obs"}),
            ("obs", np.arange(120, dtype="i4") // 4, {"instance_dimension": "id"}),
        ],
    )
    def test_a_ragged_array_is_refused(self, tmp_path, link):
        dataset = _stations().drop_dims("time").assign(link=link, a=("obs", np.zeros(120)))
        dataset.coords["time"] = ("obs", np.tile(TRUTH.time, meshes.COUNT))
        contents = _described(tmp_path, dataset)
        assert list(contents.refused) == ["a"]
        assert "ragged array" in contents.refused["a"]
        assert not contents.only_if_named

    def test_times_for_each_station_and_tracks_are_refused(self, tmp_path):
        own_times = _stations().rename(time="obs")
        own_times.coords["time"] = own_times.obs.broadcast_like(own_times.a).variable
        contents = _described(tmp_path, own_times.drop_vars("obs"))
        assert "its own times" in contents.refused["a"]
        track = _stations().isel(id=xr.DataArray(range(4), dims="time"))[["a"]]
        assert "along a track" in _described(tmp_path, track).refused["a"]
        assert "single place" in _described(tmp_path, _stations().isel(id=0)).refused["a"]


class TestHealpix:
    @staticmethod
    def _centres(ordering):
        keys = {"gridType": "healpix", "Nside": 2, "ordering": ordering, "numberOfDataPoints": 48}
        keys["longitudeOfFirstGridPointInDegrees"] = 45.0
        message = eccodes.codes_new_from_message(raw_grib(np.arange(48), **keys))
        return np.array([eccodes.codes_get_array(message, k) for k in ("latitudes", "longitudes")])

    @staticmethod
    def _dataset(**definition):
        dataset = with_attrs(fields(point_weather(steps=2, points=48), "cell"), grid_mapping="crs")
        return dataset.assign(crs=((), 0, {"grid_mapping_name": "healpix", **definition}))

    @pytest.mark.parametrize(
        ("definition", "ordering"),
        [
            ({"refinement_level": 1, "indexing_scheme": "ring"}, 0),
            ({"refinement_level": 1, "indexing_scheme": "nested"}, 1),
            ({"healpix_nside": 2, "healpix_order": "nest"}, 1),
        ],
    )
    def test_cells_lie_where_eccodes_has_them(self, tmp_path, definition, ordering):
        dataset, centres = self._dataset(**definition), self._centres(ordering)
        piece = _described(tmp_path, dataset).pieces[0]
        np.testing.assert_allclose([piece.lat, piece.lon], centres, atol=5e-5)
        numbers = [40, 3, 17, 18, 19]
        part = _described(tmp_path, dataset.assign_coords(cell=range(48)).isel(cell=numbers))
        found = [part.pieces[0].lat, part.pieces[0].lon]
        np.testing.assert_allclose(found, centres[:, numbers], atol=5e-5)

    def test_what_cannot_be_placed_is_refused(self, tmp_path):
        part = self._dataset(healpix_nside=2, healpix_order="ring").isel(cell=slice(9))
        assert "does not say which" in _described(tmp_path, part).refused["a"]
        mixed = self._dataset(indexing_scheme="nuniq")
        assert "in the order 'nuniq'" in _described(tmp_path, mixed).refused["a"]


class TestGridFile:
    @pytest.fixture
    def source(self, site):
        fields(TRUTH, "ncells").assign_attrs(uuidOfHGrid=meshes.UUID).to_netcdf(site.data / "f.nc")
        meshes.icon_grid().to_netcdf(site.root / "grid.nc")
        return {"path": "data", "grid": "grid.nc"}

    def test_init_offers_it(self, site, source):
        site.config.unlink()
        meshes.mpas_mesh().to_netcdf(site.data / "mesh.nc")
        problem = init_project(str(site.data), site.config, "era5")["problem"]
        assert "or `grid` to a file that has them" in problem
        assert "mesh.nc" not in problem
        meshes.icon_grid().to_netcdf(site.data / "mesh.nc")
        site.config.unlink()
        assert "Set `grid`" in init_project(str(site.data), site.config, "era5")["problem"]

    def test_its_content_counts_and_not_its_name(self, site, source):
        first = site.built(source=source)
        (site.root / "grid.nc").rename(site.root / "moved.nc")
        site.configure(source=source | {"grid": "moved.nc"})
        assert site.build()["zarr_store"].reused
        turned = meshes.icon_grid().drop_vars(["clat_vertices", "clon_vertices"])
        turned.assign_coords(clat=turned.clat.copy(data=-turned.clat)).to_netcdf(
            site.root / "moved.nc"
        )
        np.testing.assert_allclose(site.built().lat, -first.lat)

    @pytest.mark.parametrize(
        ("grid", "cause"),
        [
            (meshes.icon_grid().isel(cell=slice(9)), r"ncells \(30\). The grid in grid.nc has 9 "),
            (meshes.icon_grid().assign_attrs(uuidOfHGrid="12"), "UUID a27b.*but grid.nc has 12"),
            (xr.Dataset({"a": ("x", [1])}), "grid.nc: has no latitudes"),
            (None, "grid.nc: is no file"),
        ],
    )
    def test_a_wrong_one_is_refused(self, site, source, grid, cause):
        (site.root / "grid.nc").unlink()
        if grid is not None:
            grid.to_netcdf(site.root / "grid.nc")
        with pytest.raises(WxError, match=cause):
            site.built(source=source)

    def test_one_that_fits_nothing_is_warned_of(self, site, source):
        write_netcdf(site.data / "f.nc", weather(steps=4))
        warnings = site.configure(source=source).warnings()
        assert any("`grid` on its source matches nothing" in line for line in warnings)

    def test_the_first_data_file_may_be_it(self, site):
        fields(TRUTH[:2], "cell").merge(meshes.icon_grid()).to_netcdf(site.data / "0.nc")
        fields(TRUTH[2:], "cell").to_netcdf(site.data / "1.nc")
        ds = site.built(source={"path": "data", "grid": "data/0.nc"})
        np.testing.assert_array_equal(ds.to_xarray(), TRUTH)

    def test_it_may_have_rows_and_columns(self, site):
        truth = weather(steps=4)
        lat, lon = np.meshgrid(truth.lat / 2, truth.lon / 4, indexing="ij")
        grid = {"nav_lat": (("y", "x"), lat + lon / 9), "nav_lon": (("y", "x"), lon)}
        xr.Dataset(grid).to_netcdf(site.data / "mesh_mask.nc")
        bare = truth.drop_vars(["lat", "lon"]).rename(lat="j", lon="i")
        ds = site.built(bare, source={"path": "data", "grid": "data/mesh_mask.nc"})
        np.testing.assert_array_equal(ds.to_xarray(), truth)
        np.testing.assert_allclose(ds.lat, lat + lon / 9, atol=5e-5)


class TestRegridding:
    @pytest.mark.parametrize("layout", ["mpas", "coordinates"])
    def test_a_file_with_only_a_grid_can_be_the_target(self, site, layout):
        target = {
            "mpas": meshes.mpas_mesh(),
            "coordinates": xr.Dataset(coords={"lat": TRUTH.lat, "lon": TRUTH.lon}),
        }[layout]
        target.to_netcdf(site.root / "target.nc")
        ds = site.built(weather(steps=4), regrid={"to": {"file": "target.nc"}, "method": "nearest"})
        np.testing.assert_allclose(ds.area_weights, meshes.AREAS / meshes.AREAS.mean(), rtol=1e-5)

    def test_a_formula_may_name_a_variable_on_nodes(self, site):
        _ugrid().to_netcdf(site.data / "f.nc")
        ds = site.built(derive={"sum": "a + n"}, regrid={"to": "H1", "method": "nearest"})
        assert "sum" in ds.channels


class TestRealFiles:
    def test_icon(self, site, real_data):
        path = real_data / "grids" / "icon_triangles.nc"
        ds, truth = site.built(source=str(path)), xr.load_dataset(path, decode_times=False)
        np.testing.assert_array_equal(ds.to_xarray().sel(channel="u_850"), truth.u.sel(lev=85000))
        np.testing.assert_array_equal(ds.static["t2m_2d"], truth.t2m_2d)
        np.testing.assert_allclose(
            [ds.lat, ds.lon], np.degrees([truth.clat, truth.clon]), atol=5e-5
        )

    def test_mpas(self, site, real_data):
        path = real_data / "grids" / "mpas_qu1920_mesh.nc"
        mesh = xr.load_dataset(path)
        theta = point_weather(steps=4, points=162).drop_vars(["lat", "lon", "channel"])
        theta = theta.rename(point="nCells", channel="nVertLevels").transpose(..., "nVertLevels")
        output = theta.to_dataset(name="theta").assign(u=(("time", "nEdges"), np.ones((4, 480))))
        meshes.mpas_output(output).to_netcdf(site.data / "history.nc")
        ds = site.built(source={"path": "data", "grid": str(path)})
        assert ds.channels == ("theta_0", "theta_1", "theta_2")
        np.testing.assert_array_equal(ds.to_xarray(), theta.transpose(..., "nCells"))
        np.testing.assert_allclose(ds.area_weights, mesh.areaCell / mesh.areaCell.mean(), rtol=1e-6)
        np.testing.assert_allclose(ds.lon, np.degrees(mesh.lonCell), atol=5e-5)
        assert described(path).notes[0].startswith("left out, as it holds a grid")

    def test_anemoi(self, site, real_data):
        path = real_data / "grids" / "anemoi_n48.zarr"
        ds, store = site.built(source=str(path)), zarr.open_group(path, mode="r")
        np.testing.assert_array_equal(ds.to_xarray().sel(channel="t_1000"), store["data"][:, 9, 0])
        np.testing.assert_array_equal(ds.static["cos_latitude"], store["data"][0, 1, 0])
        np.testing.assert_allclose(ds.lat, store["latitudes"][:], atol=5e-5)
