"""Imports point down only, and the heavy libraries each stay in one layer."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "fastclf"
# From the top. A part may import only those on later lines.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["estimators"],
    ["model_file"],
    ["tuning"],
    ["logistic"],
    ["gaussian"],
    ["scoring", "folds"],
    ["rows", "linalg"],
    ["kernels", "tables"],
    ["machinery"],
    ["schema", "scorers", "priors"],
    ["levels"],
    ["spelling"],
    ["arrays", "atomic", "blas", "errors", "registry"],
]
DEPTHS = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
HOMES = {
    "numba": {"machinery", "kernels"},
    "llvmlite": {"machinery"},
    "sklearn": {"estimators"},
    "threadpoolctl": {"blas"},
}


def imports_of(path):
    """Every dotted name that a file imports, inside functions too."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """(file, its part, an imported name split at the dots). The lazy public names are left out."""
    files = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]
    return [
        (str(file := path.relative_to(PACKAGE)), file.parts[0].removesuffix(".py"), name.split("."))
        for path in files
        for name in imports_of(path)
    ]


def test_every_part_has_a_layer(imports):
    assert {part for _, part, _ in imports} <= DEPTHS.keys()


def test_imports_point_down(imports):
    # The package's own names are mostly estimators.
    inner = [
        (file, part, name[1] if name[1:] and name[1] in DEPTHS else "estimators")
        for file, part, name in imports
        if name[0] == "fastclf" and name[1:] != ["__version__"]
    ]
    assert inner
    assert [
        (file, other) for file, part, other in inner if other != part and DEPTHS[other] <= DEPTHS[part]
    ] == []


@pytest.mark.parametrize(("library", "home"), HOMES.items())
def test_a_library_stays_in_its_layer(imports, library, home):
    users = {file: part for file, part, name in imports if name[0] == library}
    assert set(users.values()) == home, [file for file, part in users.items() if part not in home]


def test_the_oracle_imports_nothing_of_the_package():
    names = imports_of(Path(__file__).with_name("reference.py"))
    assert {name.split(".")[0] for name in names} == {"dataclasses", "numpy", "scipy"}


@pytest.mark.parametrize(
    ("library", "is_private", "home"),
    [
        ("numba", lambda name: name[1:2] in (["core"], ["misc"], ["np"]), "machinery/numba_private.py"),
        ("sklearn", lambda name: any(part.startswith("_") for part in name), "estimators/sklearn_private.py"),
    ],
)
def test_a_librarys_private_parts_stay_in_one_module(imports, library, is_private, home):
    assert {file for file, _, name in imports if name[0] == library and is_private(name)} == {home}


def names_in(node):
    for inner in ast.walk(node):
        yield getattr(inner, "id", None) or getattr(inner, "attr", None) or getattr(inner, "name", "")


@pytest.mark.parametrize("part", ["tuning", "logistic", "gaussian", "scoring"])
def test_models_do_not_ask_how_or_where_rows_are_kept(part):
    kinds = re.compile(r"(?i)sparse|csr|dask(?!\.)|in_memory|FileDataset|FrameRows|VectorRows")
    containers = {"Batch", "Dataset", "Rows", "ArrayRows", "Segment", "Dense"}
    asked = []
    for path in (PACKAGE / part).glob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        asked += [(path.name, name) for name in names_in(tree) if kinds.search(name or "")]
        for node in ast.walk(tree):
            is_test = isinstance(node, ast.Call) and getattr(node.func, "id", "") in (
                "isinstance",
                "issubclass",
            )
            if is_test or isinstance(node, ast.Compare | ast.MatchClass):
                asked += [(path.name, name) for name in names_in(node) if name in containers]
    assert asked == []
