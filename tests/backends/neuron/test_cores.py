import subprocess
import sys

import pytest

from trnlab.backends.neuron.cores import reserve, usable_cores
from trnlab.cases.errors import UnfitEnvironmentError

CHIP = range(8)


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("TRNLAB_LOCK_DIR", str(tmp_path / "locks"))
    monkeypatch.delenv("NEURON_RT_VISIBLE_CORES", raising=False)


def must_not_wait():
    raise TimeoutError


@pytest.mark.parametrize(
    ("visible", "lnc", "expected"),
    [("", 1, [0, 2, 4, 6]), ("", 2, [0, 1, 2, 3]), ("3-6", 1, [3, 4, 6]), ("2,3", 2, [2, 3]), (" 1 ", 1, [1])],
)
def test_one_core_of_each_visible_pair_is_usable(monkeypatch, visible, lnc, expected):
    monkeypatch.setenv("NEURON_RT_VISIBLE_CORES", visible)
    assert usable_cores(CHIP, lnc) == expected


@pytest.mark.parametrize("visible", ["4", "all"])
def test_visible_cores_that_name_nothing_are_refused(monkeypatch, visible):
    monkeypatch.setenv("NEURON_RT_VISIBLE_CORES", visible)
    with pytest.raises(UnfitEnvironmentError, match=f"NEURON_RT_VISIBLE_CORES={visible}"):
        usable_cores(CHIP, 2)


def test_jobs_at_either_lnc_never_share_a_pair():
    with reserve([0, 1], 2, must_not_wait) as wide, reserve([1, 2], 1, must_not_wait) as narrow:
        assert (wide, narrow) == (0, 2)
        with pytest.raises(TimeoutError), reserve([0, 1], 2, must_not_wait):
            pass
    with reserve([1], 2, must_not_wait) as freed:
        assert freed == 1


def test_a_killed_holder_frees_its_core():
    code = "from trnlab.backends.neuron.cores import reserve\n"
    code += "with reserve([0], 2, print): print('held', flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        with reserve([1], 1, while_waiting=holder.kill) as core:
            assert (core, holder.wait()) == (1, -9)
