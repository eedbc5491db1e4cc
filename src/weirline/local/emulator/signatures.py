"""Check AWS's Signature Version 4, so that other users of this machine get no answers.

Every role on the laptop signs with the stack's one random secret key. The emulator and the Redshift
stand-in both import this, so it uses the standard library alone.
"""

import hashlib
import hmac
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

PAYLOAD_HASH = "x-amz-content-sha256"
REFUSAL = (
    "The request is not signed with this laptop stack's keys. `weirline` commands use them; "
    "for other clients they are under `environment` in .weirline/*/running.json."
)
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=[^/]+/(\d+/[^/]+/([^/]+)/aws4_request),\s*"
    r"SignedHeaders=([^,]+),\s*Signature=([0-9a-f]{64})"
)


def is_signed(
    secret: str, method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes
) -> bool:
    """`url` is the path and query as they were sent. With PAYLOAD_HASH, `body` is not needed."""
    sent: dict[str, str] = {}
    for name, value in headers:
        earlier = sent[name.lower()] + "," if name.lower() in sent else ""
        sent[name.lower()] = earlier + " ".join(value.split())
    if not (found := _AUTHORIZATION.fullmatch(sent.get("authorization", ""))):
        return False
    scope, service, names, signature = found.groups()
    path, _, query = url.partition("?")
    pairs = sorted(
        [quote(unquote(part), safe="") for part in pair.partition("=")[::2]]
        for pair in filter(None, query.split("&"))
    )
    request = (
        method,
        path if service == "s3" else quote(path),
        "&".join(map("=".join, pairs)),
        "".join(f"{name}:{sent.get(name, '')}\n" for name in names.split(";")),
        names,
        sent.get(PAYLOAD_HASH) or hashlib.sha256(body).hexdigest(),
    )
    digest = hashlib.sha256("\n".join(request).encode("latin-1")).hexdigest()
    key = f"AWS4{secret}".encode()
    text = f"AWS4-HMAC-SHA256\n{sent.get('x-amz-date')}\n{scope}\n{digest}"
    for message in (*scope.split("/"), text):
        key = hmac.digest(key, message.encode(), "sha256")
    return hmac.compare_digest(key.hex(), signature)
