"""A search gives every data file of a source, or says which it leaves out."""

import base64
import os

import pytest
from archives import assert_holds, weather, write_netcdf
from writers import write_zarr

from wx_assets.pipeline.inputs import list_source_files
from wx_catalog.errors import WxError

HTML = {"Content-Type": "text/html"}


def _touch(folder, *names, content=b"CDF\x01 and so on"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _find(site, source):
    """The labels of the files, and the warnings as one text."""
    project = site.configure(source=source).project
    files = list_source_files(project, project.dataset("era5"))
    return [file.label for file in files], "\n".join(files[0].search_notes)


class TestOnDisk:
    def test_what_is_plainly_no_data_is_skipped_in_silence(self, site):
        _touch(site.data, "a.nc", "a.nc.bak", "a.nc~", "._a.nc", "README_2020.nc")
        _touch(
            site.data,
            "README",
            "grib.txt",
            "notes.txt~",
            "a.nc.lock",
            content=b"GRIB files of ERA5",
        )
        for source in ("data", "data/*", "data/**/*.nc"):
            assert _find(site, source) == (["data/README_2020.nc", "data/a.nc"], "")

    @pytest.mark.parametrize("name", ["b.nc.part", ".b.nc.Xy12ab", ".b.nc", "b.out", "README_b"])
    def test_skipped_data_is_named(self, site, name):
        _touch(site.data, "a.nc", name)
        assert f"data/{name}: left out, because" in _find(site, "data")[1]
        assert _find(site, ["data", f"data/{name}"])[1] == ""

    def test_a_build_warns_of_it(self, site):
        write_netcdf(site.data / "a.nc", weather())
        _touch(site.data, "b.nc.part")
        assert "data/b.nc.part: left out" in "".join(site.warnings())

    def test_a_file_with_holes_is_refused(self, site):
        _touch(site.data, "a.nc", "a.nc.aria2")
        for source in ("data", "data/*.nc"):
            with pytest.raises(WxError, match="aria2 has not finished a.nc"):
                _find(site, source)

    def test_patterns_that_match_less_than_they_seem_to(self, site):
        _touch(site.data, "2019.nc", "2020.NC", "2021.nc4", "2022.nc.part", "other.grib")
        notes = _find(site, "data/*.nc")[1]
        assert "data/2020.NC, data/2021.nc4: left out" in notes
        assert "data/2022.nc.part: left out" in notes
        assert "other.grib" not in notes
        assert "one character" in _find(site, "data/20[10-19]*")[1]
        assert "stands alone" in _find(site, "data/**.nc")[1]
        with pytest.raises(WxError, match="(?s)no data files.*braces"):
            _find(site, ["data/2019.nc", "data/{2020,2021}.*"])

    @pytest.mark.parametrize("source", ["data", "data/*/*.nc", "data/**/*.nc"])
    def test_a_folder_that_cannot_be_listed(self, site, monkeypatch, source):
        _touch(site.data, "2019/a.nc", "2020/a.nc")
        scandir = os.scandir

        def deny(path):
            if str(path).rstrip("/").endswith("2020"):
                raise PermissionError(13, "Permission denied")
            return scandir(path)

        monkeypatch.setattr(os, "scandir", deny)
        with pytest.raises(WxError, match="data/2020 cannot be listed .Permission denied"):
            _find(site, source)

    @pytest.mark.parametrize("source", ["data/*/a.nc", "data/**/*.nc"])
    def test_a_broken_link_on_the_way_of_a_pattern(self, site, source):
        _touch(site.data, "2019/a.nc")
        (site.data / "2020").symlink_to("unmounted")
        with pytest.raises(WxError, match="data/2020 is a broken link"):
            _find(site, source)


@pytest.mark.integration
class TestOnTheWeb:
    @staticmethod
    def pages(web, pages):
        def answer(request):
            page = pages.get(request.path)
            return None if page is None else (200, page.encode(), HTML)

        web.answers = answer

    @pytest.mark.parametrize("code", [403, 404])
    @pytest.mark.parametrize("source", ["a", "a/*/x.nc", "a/**/*.nc"])
    def test_a_listed_folder_must_answer(self, site, web, code, source):
        _touch(web.folder, "a/2019/x.nc", "a/2020/x.nc")
        web.refuses = lambda path: code if "/2020" in path else None
        with pytest.raises(WxError, match=f"/a/2020 cannot be listed .the server answers {code}"):
            _find(site, f"{web.address}/{source}")

    def test_links_in_every_spelling_and_on_every_page(self, site, web):
        names = ["1.nc", "2.nc", "3.nc", "4's é.nc", "5&.nc", "6.nc", "7.nc", "8.nc", "sub/9.nc"]
        _touch(web.folder / "a", *names)
        first = f"""<link href="s.css?v=1" rel=stylesheet><a href="?C=N;O=D">Name</a>
            <a href="../">Up</a><A HREF=1.nc>1</A><a href="2.nc?download=1">2</a>
            <a href="2.nc?view">2</a><a href=" 3.nc#top">3</a><a href="4's%20é.nc">4</a>
            <a href="5&amp;.nc">5</a><a href="{web.address}/A/6.nc">6</a><a href="find?q=">Find</a>
            <a href="sub/?C=N">sub</a><a href="?page=2">2</a>"""
        second = '<a href="7.nc">7</a><a href="?page=1">1</a><a href="rest.html">Next page</a>'
        pages = {"/a/": first, "/a/?page=1": first, "/a/?page=2": second}
        pages |= {"/a/rest.html": '<a href="8.nc">8</a>', "/a/find?q=": "", "/a/2.nc?view": ""}
        self.pages(web, pages)
        labels, notes = _find(site, web.address.replace("//", "//me:word@") + "/a")
        assert (labels, notes) == ([f"{web.address}/a/{name}" for name in names], "")

        del pages["/a/rest.html"]
        with pytest.raises(WxError, match="a further page of its index is not there"):
            _find(site, f"{web.address}/a")

    def test_what_a_page_hides_or_keeps_elsewhere_is_named(self, site, web):
        _touch(web.folder, "a/1.nc", "a/2020/2.nc", "b/3.nc")
        page = '<a href="1.nc"></a><a href="2020/"></a><a href="/b/3.nc"></a>'
        self.pages(web, {"/a/": page, "/a/2020/": "Please log in."})
        notes = _find(site, f"{web.address}/a")[1]
        assert f"{web.address}/a/2020: left out" in notes
        assert f"{web.address}/b/3.nc: left out" in notes

    def test_a_pattern_enters_a_folder_that_is_linked_without_a_slash(self, site, web):
        _touch(web.folder, "a b/2019/x.nc", "a b/2020/x.nc")
        self.pages(web, {"/a%20b/": '<a href="2019/"></a><a href="2020"></a>'})
        assert len(_find(site, f"{web.address}/a%20b/*/x.nc")[0]) == 2

    def test_a_token_serves_for_all_in_a_folder(self, site, web):
        write_zarr(web.folder / "a" / "z", (truth := weather())[:20])
        write_netcdf(web.folder / "a" / "b.nc", truth[20:])
        web.refuses = lambda path: None if path.endswith("?token=a/") else 403
        assert_holds(site.built(source=f"{web.address}/a/?token=a/"), truth)

    @pytest.mark.parametrize(
        "address",
        ["http://{host}/get?year={0}", "http://{host}/get?token={0}", "http://{0}:a@{host}/get"],
    )
    def test_addresses_that_look_the_same(self, site, web, address):
        """The two files also have one size and one tag."""
        truth = weather()
        for year, part in (("2019", truth[:20]), ("2020", truth[20:])):
            write_netcdf(web.folder / year, part, format="NETCDF3_64BIT")

        def answer(request):
            if request.path.startswith("/get/"):
                return None
            login = base64.b64decode(request.headers.get("Authorization", "")[6:]).decode()
            year = login[:4] or request.path[-4:]
            return request.ranged((web.folder / year).read_bytes(), {"ETag": '"same"'})

        web.answers = answer
        host = web.address.removeprefix("http://")
        sources = [address.format(year, host=host) for year in (2019, 2020)]
        assert_holds(site.built(source=sources), truth)
        assert not any(
            f"={year}" in label for label in _find(site, sources)[0] for year in (2019, 2020)
        )
        if "year" in address:
            assert_holds(site.built(source=sources[0]), truth[:20])
            assert_holds(site.built(source=sources[1]), truth[20:])
