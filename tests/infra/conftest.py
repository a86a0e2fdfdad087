"""AWS, as moto imitates it on loopback."""

import json
import logging
import os

import boto3
import pytest

from tests.infra.programs import PATH, pinned_release


def image(number, name, date):
    return {
        "ami_id": f"ami-{number:017x}",
        "name": name,
        "description": name,
        "owner_id": "0" * 12,
        "public": True,
        "state": "available",
        "architecture": "x86_64",
        "root_device_name": "/dev/sda1",
        "creation_date": f"{date}T00:00:00.000Z",
    }


def with_outputs(apply):
    """moto leaves out the outputs of a stack that a change set made."""

    def apply_with_outputs(change_set):
        apply(change_set)
        change_set.stack.template_dict = change_set.template_dict
        change_set.stack.output_map = change_set.stack._create_output_map()

    return apply_with_outputs


class Aws:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.first_pinned_image = f"ami-{1:017x}"
        self.environment = {
            "PATH": PATH,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_DEFAULT_REGION": "sa-east-1",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def client(self, service):
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
        return boto3.client(service, "sa-east-1", endpoint_url=self.endpoint, **keys)


@pytest.fixture(scope="session")
def aws(tmp_path_factory):
    """Amazon's images are made up, in the pattern of the real names, and newer than any that a test registers."""
    name = "Deep Learning AMI Neuron (Ubuntu {}) SDK {} {}".format
    series = pinned_release().rpartition(".")[0]  # a patch release is not known to get an image
    images = [
        image(2, name("26.04", f"{series}.0", "b"), "2100-06-02"),
        image(1, name("26.04", f"{series}.0", "a"), "2100-06-01"),
        image(3, name("24.04", pinned_release(), "a"), "2100-05-01"),
        image(4, name("26.04", "2.0.0", "a"), "2100-01-01"),
    ]
    catalogue = tmp_path_factory.mktemp("aws") / "images.json"
    catalogue.write_text(json.dumps(images))
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("MOTO_AMIS_PATH", str(catalogue))
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        from moto.cloudformation.models import ChangeSet
        from moto.server import ThreadedMotoServer

        monkeypatch.setattr(ChangeSet, "apply", with_outputs(ChangeSet.apply))
        server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
        server.start()
        yield Aws("http://{}:{}".format(*server.get_host_and_port()))
        server.stop()
