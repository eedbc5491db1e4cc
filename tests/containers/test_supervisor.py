import boto3

from weirline.containers.supervisor import _lend


def test_boto3_takes_each_renewal_of_lent_credentials(monkeypatch):
    lent = {"AccessKeyId": "first", "SecretAccessKey": "secret", "Token": None}
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    for name, value in _lend(lent).items():
        monkeypatch.setenv(name, value)
    credentials = boto3.Session().get_credentials()
    assert credentials.get_frozen_credentials().access_key == "first"

    lent["AccessKeyId"] = "second"

    assert credentials.get_frozen_credentials().access_key == "second"
