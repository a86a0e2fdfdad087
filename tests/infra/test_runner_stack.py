"""The runner's `up` script and template, through the real AWS CLI against moto."""

import ast
import base64
import fnmatch
import gzip
import re
import shlex
import shutil
from types import SimpleNamespace

import pytest
import yaml

from tests.infra.programs import ROOT, need, pinned_release, run

RUNNER = ROOT / "infra/trn2-runner"
TOKEN = "github_pat_made_up"
BLOCK = "cr-0123456789abcdef0"
STACK = "trnlab-runner-acme-my-kernels"


@pytest.fixture(scope="module")
def stack(aws):
    need("aws")
    ec2 = aws.client("ec2")
    ec2.register_image(Name=f"Deep Learning AMI Neuron (Ubuntu 26.04) SDK {pinned_release()} but not Amazon's")
    subnet = ec2.describe_subnets()["Subnets"][0]["SubnetId"]
    secret = aws.client("secretsmanager").create_secret(Name="stack-token", SecretString=TOKEN)["ARN"]
    done = run(RUNNER / "up", "acme/my.kernels", subnet, "stack-token", f"CapacityBlockId={BLOCK}", env=aws.environment)
    assert done.returncode == 0, done.stderr
    variables = {words[3]: words[-1] for words in map(shlex.split, done.stdout.splitlines())}
    (instance,) = ec2.describe_instances(InstanceIds=[variables["TRN2_INSTANCE"]])["Reservations"][0]["Instances"]
    return SimpleNamespace(
        variables=variables, instance=instance, launch=launch_data(aws, STACK), secret=secret, subnet=subnet
    )


def launch_data(aws, name):
    (version,) = aws.client("ec2").describe_launch_template_versions(LaunchTemplateName=name)["LaunchTemplateVersions"]
    return version["LaunchTemplateData"]


def roles(aws):
    """Each role's trust, and all that it is allowed, by its policy's name."""
    iam, found = aws.client("iam"), {}
    for role in iam.list_roles()["Roles"]:
        if role["RoleName"].startswith(STACK):
            assert iam.list_attached_role_policies(RoleName=role["RoleName"])["AttachedPolicies"] == []
            (name,) = iam.list_role_policies(RoleName=role["RoleName"])["PolicyNames"]
            rights = iam.get_role_policy(RoleName=role["RoleName"], PolicyName=name)["PolicyDocument"]
            rights = ast.literal_eval(rights)["Statement"]  # moto keeps a stack's policies as Python text
            found[name] = SimpleNamespace(trust=role["AssumeRolePolicyDocument"]["Statement"], rights=rights)
    return found


def test_the_instance_runs_the_first_image_of_the_pinned_release(aws, stack):
    assert (stack.instance["ImageId"], stack.instance["InstanceType"]) == (aws.first_pinned_image, "trn2.3xlarge")
    assert stack.instance["SubnetId"] == stack.subnet


def test_it_prints_the_variables_that_the_workflow_reads(stack):
    workflow = (ROOT / ".github/workflows/device.yml").read_text()
    assert sorted(stack.variables) == ["TRN2_INSTANCE", "TRN2_REGION", "TRN2_ROLE"]
    assert all(f"vars.{name}" in workflow for name in stack.variables)
    assert stack.variables["TRN2_REGION"] == "sa-east-1"


def test_nothing_comes_in_and_metadata_needs_a_token(aws, stack):
    groups = aws.client("ec2").describe_security_groups()["SecurityGroups"]
    assert [group["IpPermissions"] for group in groups if group["GroupName"].startswith(STACK)] == [[]]
    declared = yaml.load((RUNNER / "template.yaml").read_text(), yaml.BaseLoader)["Resources"]["Instance"]["Properties"]
    assert declared["SecurityGroupIds"] == ["SecurityGroup.GroupId"]  # moto does not attach it
    assert stack.launch["MetadataOptions"] == {"HttpTokens": "required", "HttpPutResponseHopLimit": 1}
    (disk,) = stack.launch["BlockDeviceMappings"]
    assert (disk["DeviceName"], disk["Ebs"]["Encrypted"]) == ("/dev/sda1", True)


def test_each_role_may_do_one_thing_to_one_resource(aws, stack):
    instance = f"arn:aws:ec2:sa-east-1:123456789012:instance/{stack.instance['InstanceId']}"
    assert {name: role.rights for name, role in roles(aws).items()} == {
        "read-the-token": [{"Effect": "Allow", "Action": "secretsmanager:GetSecretValue", "Resource": stack.secret}],
        "start-the-runner": [{"Effect": "Allow", "Action": "ec2:StartInstances", "Resource": instance}],
    }


def test_only_the_repositorys_branches_wake_it(aws, stack):
    (trust,) = roles(aws)["start-the-runner"].trust
    (provider,) = aws.client("iam").list_open_id_connect_providers()["OpenIDConnectProviderList"]
    assert trust["Principal"] == {"Federated": provider["Arn"]}
    patterns = trust["Condition"]["StringLike"]["token.actions.githubusercontent.com:sub"]
    subjects = {
        "repo:acme/my.kernels:ref:refs/heads/main": True,
        "repo:acme@12/my.kernels@34:ref:refs/heads/try/tiles": True,
        "repo:acme/my.kernels:pull_request": False,
        "repo:acme@12/my.kernels@34:pull_request": False,
        "repo:acme@12/my.kernels-2@35:ref:refs/heads/main": False,
        "repo:fork/my.kernels:ref:refs/heads/main": False,
    }
    assert {each: any(fnmatch.fnmatchcase(each, pattern) for pattern in patterns) for each in subjects} == subjects


def test_the_capacity_block_is_optional(aws, stack):
    assert stack.launch["InstanceMarketOptions"] == {"MarketType": "capacity-block"}
    target = stack.launch["CapacityReservationSpecification"]["CapacityReservationTarget"]
    assert target == {"CapacityReservationId": BLOCK}
    done = run(RUNNER / "up", "acme/other", stack.subnet, "stack-token", f"ImageId=ami-{4:017x}", env=aws.environment)
    assert done.returncode == 0, done.stderr
    assert f"ami-{4:017x}" in done.stderr
    launch = launch_data(aws, "trnlab-runner-acme-other")
    assert not launch.get("InstanceMarketOptions")
    assert not launch.get("CapacityReservationSpecification")


def test_the_instance_gets_its_files_and_settings_but_no_token(stack):
    user_data = base64.b64decode(stack.launch["UserData"]).decode()
    assert len(user_data) < 16 * 1024  # EC2's limit
    assert TOKEN not in user_data
    *scripts, settings = yaml.safe_load(user_data)["write_files"]
    written = {file["path"].rpartition("/")[2]: gzip.decompress(base64.b64decode(file["content"])) for file in scripts}
    assert written == {file.name: file.read_bytes() for file in (RUNNER / "instance").glob("*.*")}
    values = dict(line.split("=", 1) for line in settings["content"].splitlines())
    assert (values["TOKEN_SECRET"], values["IDLE_MINUTES"]) == (stack.secret, "15")
    assert values["RUNNERS_API"] == "https://api.github.com/repos/acme/my.kernels/actions/runners"
    assert "aws-neuronx-runtime-lib=2.35.33.0 " in values.pop("NEURON_PACKAGES")
    assert all(f'settings["{name}"]'.encode() in written["serve.py"] for name in values.keys() - {"AWS_DEFAULT_REGION"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "usage:"),
        (["https://github.com/acme/kernels", "subnet-1", "token"], "usage:"),
        (["acme/kernels", "subnet-1", "token", "30"], "usage:"),
        (["acme/kernels", "subnet-1", "token", "Idle=30"], "IdleMinutes"),
    ],
)
def test_wrong_arguments_are_named(aws, arguments, message):
    refused = run(RUNNER / "up", *arguments, env=aws.environment)
    assert (refused.returncode, message in refused.stderr) == (2, True)


def test_another_release_is_never_taken_in_place_of_the_pinned_one(aws, tmp_path):
    need("aws")
    copy = shutil.copytree(RUNNER, tmp_path / "infra/trn2-runner")
    pins = tmp_path / "src/trnlab/backends/neuron/requirements/nki.txt"
    pins.parent.mkdir(parents=True)
    pins.write_text("# Neuron SDK 9.9.9.\n")
    refused = run(copy / "up", "acme/kernels", "subnet-1", "token", env=aws.environment)
    assert (refused.returncode, "SDK 9.9." in refused.stderr) == (3, True), refused.stderr


def test_the_dockerfile_is_of_the_release_that_the_requirements_pin():
    files = [RUNNER / "Dockerfile", *(ROOT / "src/trnlab/backends/neuron/requirements").glob("*.txt")]
    assert set(map(pinned_release, files)) == {pinned_release()}
    pins = {file.name: file.read_text() for file in files}
    runtime = "aws-neuronx-runtime-lib=" + re.search(r"nrtpy==(.*)", pins["nrtpy.txt"])[1]
    assert runtime in pins["system.txt"]
    assert runtime in (ROOT / ".github/workflows/kernels.yml").read_text()
    lines = (RUNNER / "Dockerfile").read_text().splitlines()
    copied = [source for line in lines if line.startswith("COPY ") for source in line.split()[1:-1]]
    admitted = (RUNNER / "Dockerfile.dockerignore").read_text().split()
    assert all((ROOT / source).exists() and f"!{source.partition('/')[0]}" in admitted for source in copied)
