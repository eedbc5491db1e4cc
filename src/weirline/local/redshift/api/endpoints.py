"""HTTP for the three APIs: two speak JSON, and the one for clusters forms and XML."""

import json
import re
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from botocore import xform_name

from weirline.errors import WeirlineError
from weirline.local.emulator import call_log, signatures
from weirline.local.redshift.api.account import Account, ApiRequest, Fault, Record
from weirline.local.redshift.api.clusters import Clusters
from weirline.local.redshift.api.data import Data
from weirline.local.redshift.api.serverless import Serverless
from weirline.local.redshift.tls import HOST

_SIGNER = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/")


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int, account: Account) -> None:
        super().__init__((HOST, port), _Handler)
        self.account = account
        self._apis = {
            "RedshiftServerless": Serverless(account),
            "RedshiftData": Data(account),
            "": Clusters(account),
        }

    def call(self, api: str, action: str, request: ApiRequest) -> Record:
        name = xform_name(action)
        operation: Callable[[ApiRequest], Record] | None = getattr(self._apis.get(api), name, None)
        if operation is None or name.startswith("_"):
            raise Fault("InvalidAction", f"The laptop's Redshift does not serve {action}.")
        try:
            if api == "RedshiftData" or name.startswith("get_"):
                return operation(request)
            with self.account.lock:
                answer = operation(request)
                self.account.save()
                return answer
        except KeyError as missing:
            raise Fault("ValidationException", f"{action} needs {missing}.") from None
        except WeirlineError as error:
            raise Fault("ValidationException", str(error)) from None


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        call = ("POST", self.path, self.headers.items(), text.encode())
        api, _, action = self.headers.get("X-Amz-Target", "").rpartition(".")
        body: Record = json.loads(text) if api else dict(parse_qsl(text))
        action = action or body.get("Action", "")
        try:
            if not (signer := _SIGNER.search(self.headers.get("Authorization", ""))):
                raise Fault("MissingAuthenticationToken", "The request is not signed.")
            secret = self.server.account.secret
            if secret and not signatures.is_signed(secret, *call):
                raise Fault("SignatureDoesNotMatch", signatures.REFUSAL)
            call_log.note(*call)
            answer = self.server.call(api, action, ApiRequest(body, signer[1], signer[2]))
            status, wrapped = 200, {f"{action}Response": {f"{action}Result": answer}}
        except Fault as fault:
            answer = {"__type": fault.code, "message": str(fault)}
            error = {"Code": fault.code, "Message": str(fault)}
            status, wrapped = 400, {"ErrorResponse": {"Error": error}}
        payload = (json.dumps(answer) if api else _xml(wrapped)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/x-amz-json-1.1" if api else "text/xml")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, format: str, *args: object) -> None:
        pass


def _xml(value: object) -> str:
    if isinstance(value, dict):
        return "".join(f"<{key}>{_xml(item)}</{key}>" for key, item in value.items())
    if isinstance(value, list):
        return "".join(_xml({"member": item}) for item in value)
    return escape(str(value))
