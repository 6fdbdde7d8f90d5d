"""Renders and validates the provisioning form."""

import re

DEFAULT_HUB_PORT = 8321
INVITATION_DIGITS = 36
MAX_NETWORKS = 20

PAGE_HTML = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">
<title>Hearth set-up</title><style>body{font:1.1em sans-serif;max-width:24em;margin:1em auto;padding:0 1em}
label{display:block;margin:1em 0}input,button{font:inherit}input:not([type=checkbox]){width:100%%}</style>
<h1>Hearth set-up</h1>%s</html>"""
FORM_HTML = """<p role="alert"><b>%s</b></p><form method="post" action="/" autocapitalize="none">
<label>Wi-Fi name (2.4 GHz)<input name="ssid" value="%s" list="near" required></label>
<datalist id="near">%s</datalist>
<label>Wi-Fi password<input name="password" type="password"></label>
<label>Code or link from <code>hearth pair invite</code> (optional)
<input name="invitation" value="%s"></label>
<label>The hub's address (optional)<input name="hub" value="%s"></label>%s<button>Join</button></form>
<p>Self-test: hold the device's button and speak. It plays that back when you let go.</p>"""
UNPAIR_HTML = '<label><input type="checkbox" name="forget"> Forget the hub, and pair again</label>'
JOINING_HTML = """<p>Joining the network. A rising chime means that it worked, and this page goes away.</p>
<p>After a falling chime, <a href="/">try again</a>.</p>"""


def render_form(networks: list[bytes], values: dict, notice: str, is_paired: bool) -> bytes:
    names = []
    for raw in networks[:MAX_NETWORKS]:
        try:
            name = raw.decode()
        except UnicodeError:
            continue
        if name and name not in names:
            names.append(name)
    options = "".join(f'<option value="{_escape_html(name)}">' for name in names)
    ssid, invitation, hub = (_escape_html(values.get(key, "")) for key in ("ssid", "invitation", "hub"))
    fields = _escape_html(notice), ssid, options, invitation, hub, UNPAIR_HTML if is_paired else ""
    return (PAGE_HTML % (FORM_HTML % fields)).encode()


def render_joining_page() -> bytes:
    return (PAGE_HTML % JOINING_HTML).encode()


def parse_form(body: bytes) -> dict:
    fields = {}
    for pair in body.split(b"&"):
        key, _, value = pair.partition(b"=")
        parts = value.replace(b"+", b" ").split(b"%")
        value = parts[0] + b"".join(bytes.fromhex(part[:2].decode()) + part[2:] for part in parts[1:])
        fields[key.decode()] = value.decode()
    return fields


def validate_form(values: dict) -> dict:
    """Return the configuration, or raise ValueError. The SSID and password keep their whitespace."""
    ssid, password = values.get("ssid", ""), values.get("password", "")
    if not 0 < len(ssid.encode()) <= 32:
        raise ValueError("A Wi-Fi name has 1 to 32 bytes.")
    if password and not 8 <= len(password.encode()) <= 64:
        raise ValueError("A Wi-Fi password has 8 to 64 characters.")
    hub, code = values.get("hub", "").strip(), values.get("invitation", "").strip().lower()
    if code.startswith("hearth://"):
        link_address, _, code = code[9:].partition("/")
        hub = hub or link_address
    code = "".join(code.replace("-", " ").split())
    if code and (len(code) != INVITATION_DIGITS or code.strip("0123456789abcdef")):
        raise ValueError(f"An invitation has {INVITATION_DIGITS} digits and letters from a to f.")
    endpoint, should_unpair = _parse_endpoint(hub), bool(code) or "forget" in values
    return {"ssid": ssid, "password": password, "hub": endpoint, "invitation": code, "forget": should_unpair}


def _parse_endpoint(address: str) -> list | None:
    if not address:
        return None
    host, _, port = address.lower().replace("http://", "").rstrip("/").partition(":")
    port = port or str(DEFAULT_HUB_PORT)
    is_valid_host = len(host) <= 100 and re.match(r"^[a-z0-9.\-]+$", host)
    if not (is_valid_host and port.isdigit() and 0 < int(port) < 65536):
        example = f"192.168.1.20:{DEFAULT_HUB_PORT}"
        raise ValueError(f"Write the hub's address like 192.168.1.20, or with its plain port: {example}.")
    return [host, int(port)]


def _escape_html(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace('"', "&quot;")
