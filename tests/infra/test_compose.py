"""The tracking server's `up` script and Compose file."""

import pytest

from tests.infra.compose import Deployment
from tests.infra.programs import ROOT


@pytest.fixture
def deployment(tmp_path):
    return Deployment(tmp_path / "tracking server")


def published(deployment):
    services = deployment.services.items()
    return {(name, port.get("host_ip"), port["published"]) for name, each in services for port in each.get("ports", ())}


def test_there_is_no_default_password(deployment):
    assert deployment.up().returncode == 0
    settings = deployment.settings
    for missing in settings:
        kept = "".join(f"{name}={value}\n" for name, value in settings.items() if name != missing)
        (deployment.folder / ".env").write_text(kept)
        refused = deployment.config()
        assert refused.returncode
        assert "run ./up" in refused.stderr


def test_passwords_are_made_once_and_kept_private(deployment, tmp_path):
    said = deployment.up()
    first = deployment.settings
    other = Deployment(tmp_path / "other")
    other.up()
    assert len({*first.values(), *other.settings.values()}) == 8
    assert all(len(secret) == 48 and secret not in said.stdout + said.stderr for secret in first.values())

    with (deployment.folder / ".env").open("a") as settings:
        settings.write("WORKERS=2")
    for arguments in [], ["old.example.com"], ["MLflow.example.com"], []:
        assert deployment.up(*arguments).returncode == 0
    public = {"PUBLIC_HOST": "mlflow.example.com", "COMPOSE_PROFILES": "https"}
    assert deployment.settings == {**first, "WORKERS": "2", **public}
    assert (deployment.folder / ".env").stat().st_mode & 0o077 == 0


def test_only_tls_is_open_to_other_machines(deployment):
    deployment.up()
    local = {("mlflow", "127.0.0.1", "5000")}
    assert published(deployment) == local
    deployment.up("mlflow.example.com")
    assert published(deployment) == {*local, ("https", None, "80"), ("https", None, "443")}


@pytest.mark.parametrize("arguments", [["https://a.example.com"], ["a.example.com:443"], ["--help"], [""], ["a", "b"]])
def test_a_wrong_name_changes_nothing(deployment, arguments):
    refused = deployment.up(*arguments)
    assert (refused.returncode, "usage:" in refused.stderr) == (2, True)
    assert not (deployment.folder / ".env").exists()


def test_the_image_holds_the_versions_that_are_tested():
    lines = (ROOT / "infra/tracking-server/requirements.txt").read_text().replace("[auth]", "").splitlines()
    pins = {line for line in lines if not line.startswith("#")}
    assert pins < set((ROOT / "constraints.txt").read_text().splitlines())
    assert any(pin.startswith("mlflow==") for pin in pins)
