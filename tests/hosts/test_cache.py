"""The cache of compiled code, in a copy of the package: shared, damaged, unwritable and out of date.

One cache serves every threading layer, so the tests that must compile everything take a layer each.
"""

import compileall
import shutil

import pytest

from tests.hosts import processes

CACHE = "fastclf/kernels/__pycache__/compiled"
LOAD_AND_SAVE = (
    "from fastclf.machinery import cache; print(cache.load('entry')); cache.save('entry', 'stored')"
)


def start(folder, layer, *arguments, cache=None):
    variables = {"NUMBA_THREADING_LAYER": layer, "NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": folder / "home"}
    return processes.start_call("fresh_programs.score", *arguments, cwd=folder, **variables)


def assert_right(result, folder, layer):
    assert result["package"].startswith(str(folder))
    assert result["layer"] == layer
    assert result["error"] < 1e-14


def n_compiled(folder, layer, *arguments, **options):
    result = processes.result_of(start(folder, layer, *arguments, **options))
    assert_right(result, folder, layer)
    return result["compiled"]


def entries(folder):
    """Smallest first, since those are the quickest to compile again."""
    files = [path for path in (folder / CACHE).rglob("*") if path.is_file()]
    return sorted(files, key=lambda path: (path.stat().st_size, path.name))


@pytest.fixture(scope="module")
def race(layers, tmp_path_factory):
    """A package whose cold cache two processes have filled at once, and what they gave."""
    folder = tmp_path_factory.mktemp("race")
    shutil.copytree(processes.ROOT / "fastclf", folder / "fastclf", ignore=shutil.ignore_patterns("compiled"))
    racers = [(layer, start(folder, layer)) for layer in (layers[0], layers[-1])]
    results = [processes.result_of(process) for _, process in racers]
    for (layer, _), result in zip(racers, results, strict=True):
        assert_right(result, folder, layer)
    return folder, results


@pytest.fixture
def warm(race, tmp_path):
    return shutil.copytree(race[0], tmp_path / "copy")


def test_processes_can_share_a_cold_cache(race, layer):
    folder, results = race
    assert sum(result["compiled"] for result in results) > 0
    assert n_compiled(folder, layer) == 0


def test_a_damaged_cache_is_mended(warm, layer):
    emptied, cut, altered = entries(warm)[:3]
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-100])
    content = bytearray(altered.read_bytes())
    content[len(content) // 2] ^= 1
    altered.write_bytes(content)
    assert n_compiled(warm, layer) >= 3
    assert n_compiled(warm, layer) == 0


def test_a_cache_that_cannot_be_written_is_still_read(warm, race, layer):
    """A limit on the size of files stops even the superuser's writes, as a full disk would."""
    entries(warm)[0].unlink()
    before = entries(warm)
    assert 0 < n_compiled(warm, layer, 1024) < max(result["compiled"] for result in race[1]) / 2
    assert entries(warm) == before
    assert not [path for path in (warm / "home").rglob("*") if path.is_file()]


def test_no_cache_folder_can_be_made(warm, layers):
    (warm / "file").touch()
    assert n_compiled(warm, layers[-1], cache=warm / "file" / "cache") > 0


def test_editing_a_callee_in_another_file_takes_effect(warm, layers):
    old = entries(warm)
    with (warm / "fastclf/machinery/elementary.py").open("a") as source:
        source.write("_LOG2_HIGH = 0.6875\n")
    assert 1e-4 < processes.result_of(start(warm, layers[0]))["error"] < 1e-2
    assert not any(path.exists() for path in old)


def install(folder, form, edit):
    """Put the package at one place in `folder`, over any earlier one, and give that place."""
    site = folder / "site"
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(
        processes.ROOT / "fastclf", site / "fastclf", ignore=shutil.ignore_patterns("__pycache__")
    )
    with (site / "fastclf/machinery/elementary.py").open("a") as source:
        source.write(edit)
    if "bytecode" in form:
        compileall.compile_dir(site, legacy=True, quiet=1)
        for path in list(site.rglob("*.py")):
            path.unlink()
    return shutil.make_archive(site, "zip", site) if "zip" in form else site


def run_installed(folder, site, code):
    variables = {"PYTHONPATH": site, "NUMBA_CACHE_DIR": None, "XDG_CACHE_HOME": folder / "home"}
    return processes.output_of(processes.start("-c", code, cwd=folder, **variables)).split()


@pytest.mark.parametrize("form", ["zip", "bytecode", "zip of bytecode"])
def test_an_upgrade_drops_the_old_code_however_the_package_is_installed(tmp_path, form):
    site = install(tmp_path, form, "")
    assert run_installed(tmp_path, site, LOAD_AND_SAVE) == ["None"]
    assert run_installed(tmp_path, site, LOAD_AND_SAVE) == ["stored"]
    assert run_installed(tmp_path, install(tmp_path, form, "_LOG2_HIGH = 0.6875\n"), LOAD_AND_SAVE) == [
        "None"
    ]


def test_a_process_that_outlives_an_upgrade_leaves_no_old_code_for_the_new(tmp_path):
    site = install(tmp_path, "source", "")
    upgrade = "open('site/fastclf/machinery/simd.py', 'a').write('# new')"
    run_installed(
        tmp_path, site, f"from fastclf.machinery import cache; {upgrade}; cache.save('entry', 'old')"
    )
    assert run_installed(tmp_path, site, LOAD_AND_SAVE) == ["None"]


def test_kernels_whose_files_cannot_be_read_are_not_cached(tmp_path):
    """As in a frozen program, which has nothing to tell one release from the next."""
    code = (
        "import importlib.resources, numba, pathlib;"
        "importlib.resources.files = lambda _: pathlib.Path('absent');"
        "from fastclf.machinery import cache; cache.save('entry', 'stored'); print(cache.load('entry'))"
    )
    assert run_installed(tmp_path, install(tmp_path, "source", ""), code) == ["None"]


def test_environments_that_share_a_package_keep_each_others_entries(tmp_path):
    site = install(tmp_path, "source", "")
    assert run_installed(tmp_path, site, LOAD_AND_SAVE) == ["None"]
    assert run_installed(tmp_path, site, f"import numba; numba.__version__ = '0.1'; {LOAD_AND_SAVE}") == [
        "None"
    ]
    assert run_installed(tmp_path, site, LOAD_AND_SAVE) == ["stored"]
