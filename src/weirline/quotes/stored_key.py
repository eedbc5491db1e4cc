"""The stored CoinMarketCap key, for the command line. Tasks get it as an Airflow Variable."""

import boto3
from botocore.exceptions import ClientError

from weirline.config import Quotes
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.quotes.coinmarketcap import Client
from weirline.quotes.credits import Usage


def stored_key(secrets_prefix: str) -> str | None:
    secrets = boto3.client("secretsmanager")
    errors = secrets.exceptions
    try:
        secret = secrets.get_secret_value(SecretId=f"{secrets_prefix}/variables/API_KEY")
    except (errors.ResourceNotFoundException, errors.InvalidRequestException):  # or deleted
        return None
    return secret.get("SecretString")


def usage(quotes: Quotes) -> Usage | None:
    """The credits of the deployment's key, or None if it has no key."""
    try:
        key = stored_key(Deployment.current().secrets_prefix)
    except ClientError as error:
        # AWS's own message names the caller, and this one goes on a page that people share.
        code = error.response["Error"]["Code"]
        raise WeirlineError(f"Secrets Manager did not give API_KEY ({code}).") from None
    client = Client.of(quotes, key)
    return client.usage() if client.key else None
