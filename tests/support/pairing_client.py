"""An independent implementation of the device side of docs/pairing.md."""

import base64
import hashlib
import secrets
import ssl

import httpx

from tests.support.daemon_process import DeviceCredentials, call_operation


class PairingClient:
    def __init__(self, hub):
        info = hub.http.get("/pair/hub").json()
        ca = base64.b64decode(info["ca"])
        self.fingerprint = hashlib.sha256(ca).digest()
        self.url, self.tls = f"https://127.0.0.1:{info['tls_port']}", ssl.create_default_context(cadata=ca)

    def post(self, step, **fields):
        with httpx.Client(verify=self.tls, trust_env=False, timeout=60) as client:
            extensions = {"sni_hostname": "hearth.local"}
            response = client.post(f"{self.url}/pair/{step}", json=fields, extensions=extensions).json()
        return response["error"]["code"] if "error" in response else response

    def request_code(self, **info):
        nonce = secrets.token_bytes(32)
        commitment = hashlib.sha256(b"hearth-pair-1 commit" + self.fingerprint + nonce).hexdigest()
        response = self.post("commit", commitment=commitment, **info)
        self.ticket, self.state = (
            response["ticket"],
            self.post("reveal", ticket=response["ticket"], nonce=nonce.hex()),
        )
        seed = b"hearth-pair-1 code" + self.fingerprint + nonce + bytes.fromhex(response["nonce"])
        return f"{int.from_bytes(hashlib.sha256(seed).digest()[:8], 'big') % 10**6:06}"

    def pair_device(self, hub):
        call_operation(hub, "confirm_pairing", code=self.request_code(), name="paired")
        self.grant = self.post("poll", ticket=self.ticket)
        return DeviceCredentials(self.grant["id"], self.grant["token"], "")

    def fetch_token(self):
        return self.post("token", id=self.grant["id"], key=self.grant["key"])
