"""The console's HTTP routes, served under /console/ on the plaintext and TLS ports."""

import asyncio
import binascii
import inspect
import json
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from cryptography.hazmat.primitives.serialization import Encoding

from gateway.admin.dispatcher import OperationDispatcher, find_operation
from gateway.console import request_security
from gateway.console.authentication import DEVICE_COOKIE, AuthForm, ConsoleAuthenticator
from gateway.console.request_security import ConsoleHttpError, check_api_request
from gateway.core.errors import AdminError, HearthError
from gateway.core.json_parsing import parse_object
from gateway.core.paths import DataPaths
from gateway.core.settings import ServerSettings
from gateway.fleet import certificates
from gateway.locales import LANGUAGES
from gateway.transports.http.api import STATUS_BY_ERROR_CODE, DeviceApi
from gateway.transports.http.request_context import read_body, read_json

STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_FORM_BYTES = 16 << 10  # for unauthenticated requests
MAX_OPERATION_BYTES = 44 << 20  # a 32 MiB address book in base64
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@dataclass(eq=False)
class ConsoleServer:
    authenticator: ConsoleAuthenticator
    dispatcher: OperationDispatcher
    api: DeviceApi
    settings: ServerSettings
    paths: DataPaths

    def load_files(self) -> None:
        """Blocks. Files are served from memory, which rules out path traversal."""
        paths = (path for path in STATIC_DIRECTORY.rglob("*") if path.suffix in CONTENT_TYPES)
        self._files = {path.relative_to(STATIC_DIRECTORY).as_posix(): path.read_bytes() for path in paths}
        names = {code: language.display_name for code, language in LANGUAGES.items()}
        self._files["languages.js"] = f"export default {json.dumps(names)};".encode()
        self._ca = certificates.load_ca_certificate(self.paths)

    def add_routes(self, app: web.Application) -> None:
        app.middlewares.append(self._apply_security_policy)
        app.router.add_get("/console/hearth-ca.crt", self._serve_ca_certificate)
        app.router.add_get("/console/trust.json", self._serve_trust_info)
        app.router.add_get("/console/voice", self._serve_voice_socket)
        app.router.add_post("/console/auth/{name}", self._handle_auth_action)
        app.router.add_post("/console/operations/{name}", self._handle_operation)
        app.router.add_get("/console/{name:.*}", self._serve_static_file)

    @web.middleware
    async def _apply_security_policy(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        accepts_html = request.method == "GET" and "text/html" in request.headers.get("Accept", "")
        if request.path == "/console" or (request.path == "/" and accepts_html):
            return web.Response(status=302, headers={"Location": "/console/"})
        if not request.path.startswith("/console/"):
            return await handler(request)
        try:
            request_security.check_host(request, certificates.list_hostnames(self._ca))
            response = await handler(request)
        except ConsoleHttpError as error:
            response = _build_error(error.status, error.code, str(error))
        except HearthError as error:
            response = _build_error(STATUS_BY_ERROR_CODE.get(error.code, 503), error.code, error.message)
        except AdminError as error:
            response = _build_error(400, "bad_request", str(error))
        if not response.prepared:
            response.headers.update(request_security.build_security_headers(request, self.settings.tls_port))
        return response

    async def _serve_static_file(self, request: web.Request) -> web.Response:
        is_secure = request_security.is_confidential(request)
        name = request.match_info["name"] or ("index.html" if is_secure else "certificate_setup.html")
        if name not in self._files or (name == "index.html" and not is_secure):
            raise ConsoleHttpError(404, "not_found", "The console has no such page.")
        content_type = CONTENT_TYPES[Path(name).suffix]
        return web.Response(body=self._files[name], content_type=content_type, charset="utf-8")

    async def _serve_ca_certificate(self, _: web.Request) -> web.Response:
        """With this content type, iOS offers to install a profile and Android saves the file."""
        der = self._ca.public_bytes(Encoding.DER)
        return web.Response(body=der, content_type="application/x-x509-ca-cert")

    async def _serve_trust_info(self, _: web.Request) -> web.Response:
        name = self._ca.subject.rfc4514_string().removeprefix("CN=")
        fingerprint = certificates.format_fingerprint(self._ca)
        return web.json_response({"name": name, "fingerprint": fingerprint, "port": self.settings.tls_port})

    async def _serve_voice_socket(self, request: web.Request) -> web.StreamResponse:
        """Serve the voice WebSocket, with the device token from an HttpOnly cookie."""
        check_api_request(request)
        if not (token := request.cookies.get(DEVICE_COOKIE)):
            raise ConsoleHttpError(401, "no_token", "This browser is not enrolled as a device.")
        return await self.api.serve_endpoint(request, self.api.endpoints["GET", "/voice"], token)

    async def _handle_auth_action(self, request: web.Request) -> web.Response:
        check_api_request(request)
        if not (action := self.authenticator.actions.get(request.match_info["name"])):
            raise ConsoleHttpError(404, "not_found", "The console has no such action.")
        form = await read_json(request, AuthForm, MAX_FORM_BYTES)
        console_request = await self.authenticator.authenticate_request(request)
        response = web.json_response(await asyncio.shield(action(console_request, form)))
        console_request.write_cookies(response)
        return response

    async def _handle_operation(self, request: web.Request) -> web.Response:
        check_api_request(request)
        session = (await self.authenticator.authenticate_request(request)).require_session()
        name = request.match_info["name"]
        handler, operation = await asyncio.to_thread(find_operation, name) or (None, None)
        if not (handler and operation and operation.console):
            raise ConsoleHttpError(404, "not_found", "The console has no such operation.")
        arguments = await asyncio.to_thread(parse_object, await read_body(request, MAX_OPERATION_BYTES))
        if "visible_owners" in inspect.signature(handler).parameters:  # overrides the client's value
            arguments["visible_owners"] = self.authenticator.get_visible_owner_ids(session)
        try:
            # A client disconnect, such as a phone locking its screen, must not cancel a change midway.
            result = await asyncio.shield(self.dispatcher.call_operation(name, arguments))
        except binascii.Error:
            raise AdminError("file: not valid base64.") from None
        except OSError as error:
            raise AdminError(f"{error.filename or name}: {error.strerror or error}.") from None
        return web.json_response(text=await asyncio.to_thread(json.dumps, result))


def _build_error(status: int, code: str, message: str) -> web.Response:
    return web.json_response({"error": {"code": code, "message": message}}, status=status)
