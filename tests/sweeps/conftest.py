import pytest

from tests.sweeps.checkout import Checkout


@pytest.fixture
def repo(project, tmp_path, monkeypatch):
    checkout = Checkout(tmp_path / "a checkout")
    monkeypatch.chdir(checkout.folder)
    return checkout
