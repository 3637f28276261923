"""A stand-in for an OpenAI-compatible server, on loopback, that can also misbehave."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


def make_completion(text, finish_reason="stop"):
    """Returns a response: its status, its body and its headers."""
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}}, {}


def imitate_sample(request):
    """Gives each slot a value, or each example a prefix, with prose and an invalid line."""
    sample = request.prompt.split("<data>\n")[1].split("</data>")[0]
    suffix = "".join(chr(ord("a") + int(digit)) for digit in str(request.body["seed"]))
    if slots := re.findall(r"^values for (\S+):", sample, re.MULTILINE):
        lines = [f"values for {slot}: novel{suffix}" for slot in slots]
    else:
        lines = [f"- um{suffix} {line[2:]}" for line in sample.splitlines() if line[0] == "-"]
        lines.append("- try [invented: slot]")
    return make_completion("Sure!\n```\n{}\n```".format("\n".join(lines)))


class ChatServer(ThreadingHTTPServer):
    """Set `respond` to a function from a `Request` to a response, or to None for a disconnect."""

    request_queue_size = 128  # The default backlog of 5 can overflow under concurrent requests.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.respond = imitate_sample
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.server.requests.append(request)
        if response := self.server.respond(request):
            status, content, headers = response
            data = content.encode() if isinstance(content, str) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass
