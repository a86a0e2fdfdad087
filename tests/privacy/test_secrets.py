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
