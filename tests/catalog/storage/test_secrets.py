"""Passwords and tokens in addresses are sent to their server, and appear nowhere else."""

import base64
import json
import traceback

import pytest
from archives import assert_holds, weather, write_netcdf

from wx_assets.config.sources import SourceConfig
from wx_assets.pipeline.repair import verify
from wx_assets.pipeline.status import status
from wx_catalog.artifacts.runs import lineage
from wx_catalog.errors import WxError
from wx_catalog.storage.address import public_address, without_secrets
from wx_catalog.storage.location import locate
from wx_catalog.upkeep.history import history
from wx_training import open_dataset


@pytest.mark.parametrize(
    ("address", "public"),
    [
        ("https://me:SECRET@127.0.0.1:81/a b.nc?token=SECRET", "https://127.0.0.1:81/a b.nc"),
        ("https://SECRET@127.0.0.1/a@b.nc", "https://127.0.0.1/a@b.nc"),
        ("https://me@lab:SECRET@SECRET@[::1]/a", "https://[::1]/a"),
        ("https://me:SECRET/SECRET?SECRET#SECRET@127.0.0.1/a", "https://127.0.0.1/a"),
        ("https://127.0.0.1/a?X-Amz-Date=1&X-Amz-Signature=SECRET", "https://127.0.0.1/a"),
        ("https://127.0.0.1/a?Expires=1&GoogleAccessId=a&Signature=S/", "https://127.0.0.1/a"),
        ("https://127.0.0.1/a?sv=1&se=2&sp=r&skoid=3&sig=SECRET", "https://127.0.0.1/a"),
        ("https://127.0.0.1/a?download=1&api_key=SECRET", "https://127.0.0.1/a"),
        ("https://127.0.0.1/a#access_token=SECRET", "https://127.0.0.1/a"),
        ("s3://KEY:SECRET/SECRET@bucket/20??.nc", "s3://bucket/20??.nc"),
        ("gs://bucket/a?X-Goog-Signature=SECRET", "gs://bucket/a"),
        ("tls://me:SECRET@127.0.0.1:8786", "tls://127.0.0.1:8786"),
        ("data/a?b@c.nc", "data/a?b@c.nc"),
    ],
)
def test_the_public_form(address, public):
    assert public_address(address) == public_address(public) == public
    assert "SECRET" not in repr(SourceConfig(path=address))


def test_a_query_that_may_choose_a_file_is_hidden_but_counts():
    queries = ["year=2019", "year=2020", "SECRET", "sigma=1", "key=a.nc", "key=b.nc", "st=1"]
    forms = [public_address(f"https://127.0.0.1/get?{query}") for query in queries]
    assert len({*forms, "https://127.0.0.1/get"}) == len(queries) + 1
    assert not any(query in form for query in queries for form in forms)
    assert [public_address(form) for form in forms] == forms
    assert public_address("https://127.0.0.1/get?token=SECRET&year=2019") == forms[0]


def test_a_message_keeps_its_words():
    message = "no reply from 'https://me:SECRET@127.0.0.1/a?token=SECRET', nor s3://b/c."
    assert without_secrets(message) == "no reply from 'https://127.0.0.1/a', nor s3://b/c."


@pytest.mark.integration
def test_no_error_or_its_causes_show_a_secret(site, web):
    host = web.address.removeprefix("http://")
    web.answers = lambda request: (302, b"", {"Location": request.path})
    for source in (
        f"ftp://me:SECRET@{host}/a",
        f"cache::http://me:SECRET@{host}/a",
        f"http://me:SECRET/SECRET@{host}/a",
        "s3://KEY:SECRET@bucket/a",
        "http://me:SECRET@127.0.0.1:99999/a?token=SECRET",
        f"http://me:SECRET@{host}/a?token=SECRET",
    ):
        with pytest.raises(WxError) as caught:
            site.built(source=source)
        error = caught.value
        while error:  # Dagster records even a context that Python would not print.
            assert "SECRET" not in "".join(traceback.format_exception_only(error))
            error = error.__cause__ or error.__context__
    assert "SECRET" not in repr(locate(source))


def _guard(web, secret):
    """Make the server ask for this password and token, and return an address with them."""
    login = "Basic " + base64.b64encode(f"me:{secret}".encode()).decode()

    def answer(request):
        if request.headers["Authorization"] != login or f"token={secret}" not in request.path:
            return 403, b"", {}
        return None

    web.answers = answer
    return web.address.replace("//", f"//me:{secret}@") + f"/{{}}?token={secret}"


def _files_with_secrets(site):
    files = [path for path in site.catalog.rglob("*") if path.is_file()]
    return [path for path in files if b"SECRET" in path.read_bytes()]


@pytest.mark.integration
def test_new_credentials_change_nothing_and_serve_for_a_repair(site, web):
    write_netcdf(web.folder / "a.nc", truth := weather())
    write_netcdf(web.folder / "b.nc", truth + 1)
    first = site.built(source=_guard(web, "SECRET1").format("a.nc"))
    address = _guard(web, "SECRET2")
    site.configure(source=address.format("a.nc"))
    assert status(site.project, "era5")["up_to_date"]
    assert not any(stage.source_bytes_read for stage in site.build().values())
    assert len(history(site.folder)) == 1

    site.built(source=address.format("b.nc"))
    shard = next(first.store_path.glob("fields/c.*"))
    shard.write_bytes(shard.read_bytes()[::-1])
    assert not verify(site.project, "era5", repair=True)["damaged"]
    assert_holds(site.open(version=first.version), truth)
    assert not _files_with_secrets(site)


@pytest.mark.integration
def test_a_record_with_a_secret_is_shown_without_it_and_can_be_purged(site, web):
    write_netcdf(web.folder / "a.nc", weather())
    address = _guard(web, "SECRET").format("a.nc") + "&format=SECRET"
    site.built(source=address)
    site.open(run="mine")
    (path,) = site.folder.records.iterdir()
    clean = json.loads(path.read_text())
    path.write_text(
        json.dumps(clean | {"settings": clean["settings"] | {"source": [{"path": address}]}})
    )

    assert status(site.project, "era5")["up_to_date"]
    assert "SECRET" not in json.dumps([history(site.folder), lineage(site.folder, "mine")])
    assert verify(site.project, "era5", repair=True)["repaired"] == [str(path)]
    assert json.loads(path.read_text()) == clean
    assert not _files_with_secrets(site)


@pytest.mark.integration
def test_init_and_a_remote_catalog_show_no_secret(site, web, plain):
    write_netcdf(web.folder / "a.nc", weather())
    (web.folder / "c").symlink_to(plain[0].catalog)
    address = _guard(web, "SECRET")
    site.config.unlink()
    assert "SECRET" not in json.dumps(site.command_json("init", address.format("a.nc")))
    assert "SECRET" not in open_dataset(address.format("c"), "era5").store_path


@pytest.mark.parametrize(
    "text",
    ["datasets: {a: 'URL'}", "datasets: {a: {source: 'URL', source: a}}", "datasets: ['URL']"],
)
def test_a_mistake_in_the_settings_shows_no_secret(site, text):
    site.config.write_text(text.replace("URL", f"https://me:{'SECRET' * 20}@127.0.0.1/a"))
    failure = site.command("status")
    assert failure.returncode == 1
    assert "SECRET" not in failure.stderr
