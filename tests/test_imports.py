"""What each half of wx may import, checked in fresh interpreters and in the source."""

import ast
from pathlib import Path

from archives import run_python

import wx_training

LOADED = "\nimport sys; print(*{name.partition('.')[0] for name in sys.modules})"


def forbidden_in_training(modules):
    return {name for name in modules if name.startswith(("dagster", "h5py", "wx_assets"))}


def test_training_imports_neither_dagster_nor_h5py_nor_the_assets():
    code = """
import importlib, pkgutil, wx_training
for module in pkgutil.walk_packages(wx_training.__path__, "wx_training."):
    if not module.name.endswith(".gpudirect"):  # Needs a GPU. The next test reads its source.
        importlib.import_module(module.name)
"""
    loaded = run_python(code + LOADED).split()
    assert "orbax" in loaded
    assert not forbidden_in_training(loaded)


def test_nor_does_it_inside_a_function():
    named = set()
    for path in Path(wx_training.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                named.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                named.add(node.module)
    assert "jax" in named
    assert not forbidden_in_training(named)


def test_loading_the_definitions_and_building_import_no_jax(site):
    code = """
import wx_assets.pipeline.build
from wx_assets.definitions import defs
assert len(defs().get_repository_def().get_all_jobs()) == 5
"""
    loaded = run_python(code + LOADED, WX_CONFIG=str(site.config)).split()
    assert "dagster" in loaded
    assert not {"jax", "jaxlib"} & set(loaded)


def test_a_numpy_stream_imports_no_jax(plain):
    code = """
import sys, wx_training as wx
next(wx.Stream(wx.open_dataset(sys.argv[1], "era5"), backend="numpy", forcings=["cos_zenith"]))
"""
    assert "jax" not in run_python(code + LOADED, plain[0].catalog).split()
