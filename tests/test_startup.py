import subprocess
import sys


def run_python(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_help_imports_nothing_heavy():
    run_python("""
import sys
from basinlab.cli import app
app(["--help"], standalone_mode=False)
heavy = {"jax", "numpy", "pandas", "matplotlib", "numba", "pydantic", "scipy"} & set(sys.modules)
assert not heavy, heavy
""")


def test_importing_everything_changes_no_setting_of_jax():
    run_python("""
import jax, os
before = dict(jax.config.values), dict(os.environ)
import basinlab as bl
for name in bl.__all__:
    getattr(bl, name)
bl.dry_run("counting")
assert {name: jax.config.values[name] for name in before[0]} == before[0]
assert not any(name.startswith(("JAX", "XLA", "PJRT")) for name in set(os.environ) - set(before[1]))
""")
