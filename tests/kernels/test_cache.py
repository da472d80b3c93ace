"""A kernel of the test's own, in processes whose cache has been tampered with."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from iobt_edge import kernels
from iobt_edge.kernels.baseline import supported_baseline

PROGRAM = """
import os
import sys
from iobt_edge.kernels import baseline, kernel

if os.environ.get("LACKS_A_FEATURE"):
    baseline.BASELINE = baseline.BASELINE._replace(features=["none-such"])

@kernel
def double(x):
    return 2 * x

@kernel
def quadruple(x):
    return double(double(x))

called, answer = (quadruple, 84) if "quadruple" in sys.argv else (double, 42)
assert called(21) == answer
print("loaded" if called.stats.cache_hits else "compiled")
if called.stats.cache_hits:
    assert "numba.np.linalg" not in sys.modules, "the compiler was set up"
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    homes = {"NUMBA_CACHE_DIR": tmp_path / "cache", "XDG_CACHE_HOME": tmp_path / "home"}

    def run(*wrapper, kernel="double"):
        command = [*wrapper, sys.executable, tmp_path / "program.py", kernel]
        done = subprocess.run(command, env=os.environ | homes, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip(), done.stderr

    return run


def test_a_damaged_file_costs_one_compile(run, tmp_path):
    assert run() == ("compiled", "")
    (index,), (code,) = tmp_path.glob("cache/*/*.nbi"), tmp_path.glob("cache/*/*.nbc")
    sound = code.read_bytes()
    for file, damaged in [(index, b""), (code, sound[:500] + bytes(512) + sound[1012:])]:
        file.write_bytes(damaged)
        outcome, log = run()
        assert (outcome, "cannot read the kernel cache" in log) == ("compiled", True)
    assert run() == ("loaded", "")


def test_a_kernel_that_was_compiled_against_a_loaded_one_then_loads_alone(run):
    run()
    assert run(kernel="quadruple") == ("compiled", "")
    assert run(kernel="quadruple") == ("loaded", "")


def test_on_a_read_only_disk_it_compiles_or_loads_what_is_there(run, tmp_path):
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    read_only = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*read_only, "true"], capture_output=True).returncode:
        pytest.skip("this user may not mount a folder of its own")
    outcome, log = run(*read_only)
    assert (outcome, "set NUMBA_CACHE_DIR" in log) == ("compiled", True)
    run()
    assert run(*read_only) == ("loaded", "")


@pytest.mark.skipif(not supported_baseline(), reason="this processor is below the baseline")
def test_a_shipped_kernel_is_loaded_only_by_a_processor_that_can_run_it(run):
    shipping = f"NUMBA_CPU_NAME={supported_baseline()}", "NUMBA_CPU_FEATURES=", "NUMBA_CACHE_DIR="
    run("env", *shipping)
    assert run() == ("loaded", "")
    assert run("env", "LACKS_A_FEATURE=1") == ("compiled", "")


def test_a_change_to_any_kernel_file_at_any_depth_costs_a_compile(run, tmp_path):
    package = tmp_path / "iobt_edge"  # beside the program, so it is the one that is imported
    shutil.copytree(
        Path(kernels.__file__).parent,
        package / "kernels",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (package / "__init__.py").touch()
    (nested := package / "kernels" / "new" / "deep.py").parent.mkdir()
    nested.write_text("LIMIT = 1")
    run()
    assert run() == ("loaded", "")
    nested.write_text("LIMIT = 2")
    assert run() == ("compiled", "")
