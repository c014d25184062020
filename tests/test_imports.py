"""The shape of the source: what each package and folder may import, and one name for one thing."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
from archives import ROOT, run_python

PACKAGES = ("wx_catalog", "wx_assets", "wx_training")
TREES = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for package in PACKAGES
    for path in sorted((ROOT / package).rglob("*.py"))
}
PRINT_LOADED = "\nimport sys; print(*{name.partition('.')[0] for name in sys.modules})"
IMPORT_ALL = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    # These need a GPU and Numba, so the others may import them only inside a function.
    if not module.name.endswith((".gpudirect", ".lz4_matches")):
        importlib.import_module(module.name)
"""


def imports_of(tree):
    """Each name that a file imports, also inside a function, as a dotted path."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def importers(package, imported):
    """The folders of `package` that import another package."""
    return {
        path.parent.as_posix()
        for path, tree in TREES.items()
        if path.parts[0] == package
        if any(name.partition(".")[0] == imported for name in imports_of(tree))
    }


def folder_of(name):
    path = ROOT.joinpath(*name.split("."))
    return next(each for each in (path, *path.parents) if each.is_dir()).relative_to(ROOT)


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("wx_catalog", ["wx_assets", "wx_training", "dagster", "jax", "h5py"]),
        ("wx_training", ["wx_assets", "dagster", "dagster_pipes", "h5py"]),
        ("wx_assets", ["jax"]),
    ],
)
def test_a_package_names_nothing_that_it_must_not_import(package, forbidden):
    assert importers(package, "numpy")
    assert not {name: importers(package, name) for name in forbidden if importers(package, name)}


def test_only_the_edge_of_the_assets_imports_training_or_dagster():
    edge = {"wx_assets/api", "wx_assets/cli", "wx_assets/defs"}
    assert importers("wx_assets", "wx_training") <= edge
    assert not {folder for folder in importers("wx_assets", "dagster") if "pipeline" in folder}


def test_no_folders_import_each_other():
    """Neither directly nor in a ring. A folder and one inside it count as two."""
    needs = defaultdict(set)
    for path, tree in TREES.items():
        for name in imports_of(tree):
            if name.partition(".")[0] in PACKAGES and folder_of(name) != path.parent:
                needs[path.parent.as_posix()].add(folder_of(name).as_posix())
    order = list(TopologicalSorter(needs).static_order())  # Raises CycleError, with the ring.
    assert order[0] == "wx_catalog"


def test_no_modules_import_each_other():
    modules = {".".join(path.with_suffix("").parts): tree for path, tree in TREES.items()}
    needs = {}
    for module, tree in modules.items():
        names = {each for name in imports_of(tree) for each in (name, name.rpartition(".")[0])}
        needs[module] = names & modules.keys()
    assert needs["wx_assets.defs.data_assets"] >= {"wx_assets.defs.data_step"}
    TopologicalSorter(needs).prepare()  # Raises CycleError, with the ring.


def test_no_class_name_is_defined_twice():
    places = defaultdict(list)
    for path, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(str(path))
    assert not {name: paths for name, paths in places.items() if len(paths) > 1}


def test_each_module_and_public_name_says_what_it_is():
    def undocumented(node):
        for inner in node.body:
            if isinstance(inner, ast.ClassDef | ast.FunctionDef) and inner.name[0] != "_":
                yield from [] if ast.get_docstring(inner) else [inner.name]

    assert all(map(ast.get_docstring, TREES.values()))
    assert not [f"{path}: {name}" for path, tree in TREES.items() for name in undocumented(tree)]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("package", "needed", "forbidden"),
    [
        ("wx_catalog", "numpy", {"dagster", "jax", "h5py", "numba", "wx_assets", "wx_training"}),
        ("wx_training", "orbax", {"dagster", "dagster_pipes", "h5py", "wx_assets"}),
    ],
)
def test_importing_all_of_a_package_loads_nothing_forbidden(package, needed, forbidden):
    loaded = set(run_python(IMPORT_ALL + PRINT_LOADED, package).split())
    assert needed in loaded
    assert not forbidden & loaded


@pytest.mark.integration
def test_loading_the_definitions_and_building_import_no_jax(site):
    code = """
import wx_assets.pipeline.build
from wx_assets.definitions import defs
assert len(defs().get_repository_def().get_all_jobs()) == 6
"""
    loaded = run_python(code + PRINT_LOADED, WX_CONFIG=str(site.config)).split()
    assert "dagster" in loaded
    assert not {"jax", "jaxlib"} & set(loaded)


@pytest.mark.integration
def test_a_numpy_stream_imports_no_jax(plain):
    code = """
import sys, wx_training as wx
next(wx.Stream(wx.open_dataset(sys.argv[1], "era5"), backend="numpy", forcings=["cos_zenith"]))
"""
    assert "jax" not in run_python(code + PRINT_LOADED, plain[0].catalog).split()
