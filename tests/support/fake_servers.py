"""Scripted Ollama and cloud HTTP servers, which record their requests."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200))
DONE = {"message": {"role": "assistant", "content": ""}, "done": True}  # the last line of an Ollama stream
DISCONNECT = object()  # a step: close the connection without the stream's terminator


@dataclass
class HttpStatus:
    """A scripted reply that has this HTTP status and no body."""

    code: int
    headers: dict = field(default_factory=dict)


class ScriptedServer:
    """`script` is a list of replies. Each is a list of steps: text, a delay in seconds, or a raw chunk."""

    def __init__(self, port=0):
        self.script, self.requests, self.raw_bodies, self.headers = [], [], [], []
        self.abandoned = threading.Event()
        server = self

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_POST(self):
                raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                try:
                    server.handle_request(self, raw, json.loads(raw or "{}"))
                except ConnectionError:
                    server.abandoned.set()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def reset(self):
        for recorded in (self.script, self.requests, self.raw_bodies, self.headers):
            recorded.clear()
        self.abandoned.clear()
        return self

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def record_request(self, handler, raw, body):
        self.requests.append(body)
        self.raw_bodies.append(raw)
        self.headers.append(handler.headers)

    def send_scripted_reply(self, handler, raw, body, default_steps, encode_step):
        self.record_request(handler, raw, body)
        steps = self.script.pop(0) if self.script else default_steps
        steps = steps(body) if callable(steps) else steps
        if isinstance(steps, HttpStatus):
            send_headers(handler, steps.code, steps.headers)
            return False
        send_headers(handler)
        for step in steps:
            if step is DISCONNECT:
                return False
            if isinstance(step, float):
                time.sleep(step)
            else:
                handler.wfile.write(step if isinstance(step, bytes) else encode_step(step).encode())
        return True


def send_headers(handler, status=200, headers=()):
    handler.send_response(status)
    for name, value in dict(headers).items():
        handler.send_header(name, value)
    handler.end_headers()


class FakeOllama(ScriptedServer):
    def __init__(self, port=0, name="smollm2-360m"):
        self.name, self.model_info = name, {"capabilities": ["completion"]}
        super().__init__(port)

    def handle_request(self, handler, raw, body):
        def encode_line(step):
            chunk = step if isinstance(step, dict) else {"message": {"role": "assistant", "content": step}}
            return json.dumps(chunk) + "\n"

        if handler.path == "/api/chat" and body["options"]["num_predict"] > 1:
            if self.send_scripted_reply(handler, raw, body, ["All right."], encode_line):
                handler.wfile.write(encode_line(DONE).encode())
            return
        send_headers(handler)
        responses = {
            "/api/tags": {"models": [{"model": f"{self.name}:latest"}]},
            "/api/show": self.model_info,
        }
        handler.wfile.write(encode_line(responses.get(handler.path, DONE)).encode())

    @property
    def prompt(self):
        """The latest request's messages, after the system prompt."""
        return [message["content"] for message in self.requests[-1]["messages"][1:]]


class FakeCloud(ScriptedServer):
    def handle_request(self, handler, raw, body):
        def encode_event(step):
            delta = step if isinstance(step, dict) else {"content": step}
            return f"data: {json.dumps(delta if 'choices' in delta else {'choices': [{'delta': delta}]})}\n\n"

        if handler.path != "/v1/chat/completions":
            send_headers(handler, 404)
        elif self.send_scripted_reply(handler, raw, body, ["Done."], encode_event):
            handler.wfile.write(b"data: [DONE]\n\n")

    @property
    def received_text(self):
        return b"\n".join(self.raw_bodies).decode().lower()


class RecordingProxy(ScriptedServer):
    """Records each request, and forwards it to a real server."""

    def __init__(self, upstream_url):
        self._upstream_url = upstream_url
        super().__init__()

    def handle_request(self, handler, raw, body):
        self.record_request(handler, raw, body)
        # A small LLM's output depends on every prompt token, so the date and time are pinned.
        text = re.sub(r"It is \d\d:\d\d \(UTC.{5}\)", "It is 14:51 (UTC+0000)", raw.decode())
        body = json.loads(re.sub(r"\w+day, \w+ \d+, \d{4}", "Saturday, January 2, 2027", text))
        request = httpx.stream(
            "POST", self._upstream_url + handler.path, json=body | {"temperature": 0}, timeout=300
        )
        with request as response, suppress(ConnectionError):
            send_headers(handler, response.status_code)
            for chunk in response.iter_bytes():
                handler.wfile.write(chunk)


def make_tool_call(name, arguments, index=0):
    """Return a script step in which the cloud LLM calls the tool `name`."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {
        "tool_calls": [{"index": index, "id": f"call{index}", "function": {"name": name, "arguments": text}}]
    }
