from types import SimpleNamespace

import boto3
import pytest
from botocore.stub import Stubber

from weirline.config import Quotes
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.quotes import stored_key


def test_a_key_that_aws_withholds_is_an_error_that_the_report_can_show(aws, monkeypatch):
    monkeypatch.setattr(Deployment, "current", lambda: SimpleNamespace(secrets_prefix="withheld"))
    secrets = boto3.client("secretsmanager")
    monkeypatch.setattr(boto3, "client", lambda service: secrets)
    with Stubber(secrets) as answers, pytest.raises(WeirlineError) as refusal:
        answers.add_client_error(
            "get_secret_value", "AccessDeniedException", "user/analyst may not"
        )
        stored_key.usage(Quotes())
    assert str(refusal.value) == "Secrets Manager did not give API_KEY (AccessDeniedException)."
