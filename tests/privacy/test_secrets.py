import pprint
import textwrap

import pytest

from trnlab.privacy.secrets import scrub
from trnlab.tracking import Store


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("http://me:pw@host:5000/x", "http://***@host:5000/x"),
        ("git+https://ghp_abc@host/o/r.git@main", "git+https://***@host/o/r.git@main"),
        ("postgresql+psycopg2://me:p@s/s#@db/mlflow failed", "postgresql+psycopg2://***@db/mlflow failed"),
        ("https://host/a?x=1&access_token=abc&y=2", "https://host/a?x=1&access_token=***&y=2"),
        ("s3://b/k?X-Amz-Signature=abc def", "s3://b/k?X-Amz-Signature=*** def"),
        ('{"a":"http://me:pw@host","b":"me@host"}', '{"a":"http://***@host","b":"me@host"}'),
    ],
)
def test_credentials_in_uris_are_masked(text, scrubbed):
    assert scrub(text) == scrubbed


@pytest.mark.parametrize(
    "text",
    ["git+https://host/o/r.git@main", "http://host:5000/#/x?q=a@b", "a @ b, see http://host/?viewStateShareKey=latest"],
)
def test_what_is_no_credential_stays(text):
    assert scrub(text) == text


def test_secrets_of_the_environment_are_masked_anywhere(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "attention")
    assert scrub("attention got hf_0123456789") == "attention got ***"


def test_a_store_is_labelled_without_its_password():
    store = Store('https://me:it\'s "odd"@host:5000')
    assert store.label == "https://host:5000"
    assert store.connection.uri == "https://me:it%27s%20%22odd%22@host:5000"
    assert scrub('refused it\'s "odd"') == "refused ***"


@pytest.mark.parametrize(
    "name",
    [
        *("GITHUBPAT", "AUTHHEADER", "ADMIN_PASSCODE", "DB_CREDS", "API_BEARER", "SLACK_WEBHOOK_URL", "DBPW"),
        *("KEYSTRING", "PASSHASH", "SESSION_ID", "BASIC_AUTHENTICATION", "SIGNING_PEM", "CACHE_KEY_SECRET"),
    ],
)
def test_a_secret_is_known_by_its_name(monkeypatch, name):
    monkeypatch.setenv(name, "zq7Vx91abc")
    assert scrub("got zq7Vx91abc") == "got ***"


@pytest.mark.parametrize(
    "value",
    [
        "AccountName=a;AccountKey=zq7Vx91abc;EndpointSuffix=b",
        "host=x password=zq7Vx91abc",
        "host=x password = 'zq7Vx91abc'",
        "Server=x;Pwd={zq7Vx91abc};",
        "-Xmx1g -Dhttps.proxyPassword=zq7Vx91abc",
        "--password zq7Vx91abc",
        "Authorization=Bearer zq7Vx91abc",
        "Authorization: Basic zq7Vx91abc",
        "X-Api-Key: zq7Vx91abc",
        '{"Credentials": {"SecretAccessKey": "zq7Vx91abc"}}',
        "user:zq7Vx91abc@proxy:3128",
    ],
)
def test_a_secret_is_found_inside_the_value_of_a_harmless_name(monkeypatch, value):
    monkeypatch.setenv("OPTIONS", value)
    assert scrub(f"{value}, or zq7Vx91abc") == f"{value}, or zq7Vx91abc".replace("zq7Vx91abc", "***")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CACHE_KEY", "attention"),
        ("SORT_KEY", "dma_copy"),
        ("VARIANT_KEY", "bfloat16"),
        ("MAX_NEW_TOKENS", "2048"),
        ("AUTH_METHOD", "standard"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("GLIBC_COMPAT", "manylinux"),
        ("NEURON_CC_FLAGS", "--cache_key=attention --model-type=transformer"),
        ("COMMIT_MESSAGE", "Mend the token: handling of Bearer headers"),
        ("IMAGE", "python:3.12-bookworm@sha256:0123456789"),
    ],
)
def test_an_ordinary_value_stays(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    text = f"{name} = {value}, https://host/model?key=a"
    assert scrub(text) == text


@pytest.mark.parametrize("wrap", [pprint.pformat, textwrap.fill])
def test_a_passphrase_is_masked_across_lines(monkeypatch, wrap):
    monkeypatch.setenv("DB_PASSWORD", phrase := "correct horse battery staple " * 4 + "end")
    assert "\n" in wrap(phrase)
    assert scrub(wrap(phrase)).strip("(')") == "***"
