"""Log each AWS call that a role makes: the laptop enforces no policy, but shows what one needs.

The emulator and the Redshift stand-in both import this, so it uses the standard library alone.
"""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from xml.etree.ElementTree import fromstring

PREFIX = "aws-call "
_SIGNER = re.compile(r"Credential=([^/]+)/\d+/[^/]+/([^/]+)/")
# Only the fields that name a resource, since others hold secrets and users' data.
_NAMING = re.compile(r"Action|Namespace|Database|.*(Id|Arn|Name|Identifier)|prefix")


def note(method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes) -> None:
    """Write one line for a request, if it is signed with a role's credentials."""
    sent = {name.lower(): value for name, value in headers}
    signer = _SIGNER.search(sent.get("authorization", ""))
    role = sent.get("x-amz-security-token")
    if not signer or not (role or signer[1].startswith("ASIA")):
        return
    address = urlsplit(url)
    query = dict(parse_qsl(address.query, keep_blank_values=True))
    fields = query | ({} if signer[2] == "s3" else _fields(body))
    line: dict[str, object] = {
        "caller": signer[1] if signer[1].startswith("ASIA") else role,
        "service": signer[2],
        "operation": sent.get("x-amz-target", "").rpartition(".")[2] or fields.get("Action"),
        "method": method,
        "path": address.path,
        "query": sorted(query),
        "source": sent.get("x-amz-copy-source"),
        "names": {name: value for name, value in fields.items() if _NAMING.fullmatch(name)},
    }
    if signer[2] == "s3" and "delete" in query:
        objects = fromstring(body).iterfind("{*}Object")
        line["objects"] = [
            [one.findtext("{*}Key"), one.findtext("{*}VersionId")] for one in objects
        ]
    sys.stdout.write(f"{PREFIX}{json.dumps(line)}\n")
    sys.stdout.flush()


def name_lambda_roles(runtime: Any) -> None:
    """Have the emulator give each Lambda function its role's name as its session token."""
    usual = runtime.execution_credentials
    runtime.execution_credentials = lambda function: (
        usual(function) | {"AWS_SESSION_TOKEN": function["Role"].rpartition("/")[2]}
    )


def _fields(body: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(body))
    except (ValueError, TypeError):
        return dict(parse_qsl(body.decode(errors="replace")))
