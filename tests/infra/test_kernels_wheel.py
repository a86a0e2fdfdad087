import subprocess
import sys
import zipfile
from importlib import metadata

from tests.infra.programs import ROOT

# The simulator stands in for the host's NKI, and then the lab is made unimportable.
USE = """
import sys
from trnlab import sim

sim.install()
sys.path.insert(0, sys.argv[1])
sys.modules.update(dict.fromkeys(["trnlab", "mlflow", "pydantic", "hypothesis"]))
from trnlab_kernels import attention, embedding_bag, encoder, top_p, vocab_mask
print(vocab_mask.__file__)
"""


def test_the_kernels_have_a_wheel_of_their_own_that_needs_nothing_of_the_lab(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT / "packaging/kernels", check=True, capture_output=True)
    (wheel,) = tmp_path.glob("trnlab_kernels-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
        assert any(name.endswith("LICENSE") for name in archive.namelist())
    sources = [*ROOT.glob("src/trnlab_kernels/**/*.py"), ROOT / "src/trnlab_kernels/py.typed"]
    assert packed == {file.relative_to(ROOT / "src").as_posix() for file in sources}
    (distribution,) = metadata.distributions(path=[str(wheel)])
    assert distribution.requires is None
    assert f'version = "{distribution.version}"' in (ROOT / "pyproject.toml").read_text()
    used = subprocess.run([sys.executable, "-c", USE, wheel], check=True, capture_output=True, text=True)
    assert used.stdout.startswith(str(wheel))
