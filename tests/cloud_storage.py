"""A stand-in for Cloud Storage on loopback: the part of its JSON API that gcsfs and Orbax use.

gcp-storage-emulator lacks the generation preconditions that TensorStore's writes depend on.
Like a zonal bucket, this server cannot copy an object.
"""

import base64
import hashlib
import itertools
import json
import os
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

_ROUTE = re.compile(r"(?:/upload|/download)?/storage/v1/b/([^/]+)(/o)?/?([^/]*)")
_TIME = "2026-01-01T00:00:00.000Z"


class StoredObject(NamedTuple):
    data: bytes
    generation: int
    metadata: dict | None = None


class HttpStatusError(Exception):
    """Ends a request with the status in `args[0]`."""


class CloudStorage(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.buckets, self.uploads = {}, []
        self.lock, self.generations = threading.Lock(), itertools.count(1)
        # Given "read", "write" or "delete" and an object's name, returns an HTTP status or None.
        self.refuse = None
        self.error_messages = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Clients drop requests they raced.
            super().handle_error(request, client_address)

    def environment(self):
        """Returns the variables that send every client here.

        The gRPC bucket layout probe is skipped by gcsfs for an `http://` endpoint, and by Orbax
        without credentials.
        """
        no_proxy = ",".join(filter(None, (os.environ.get("no_proxy"), "127.0.0.1")))
        return {
            "STORAGE_EMULATOR_HOST": f"http://{self.host}",
            "FSSPEC_GCS": json.dumps({"token": "anon"}),
            "EPATH_USE_TF": "false",
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "TENSORSTORE_GCS_HTTP_URL": f"http://{self.host}",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "stand-in",
            "NO_GCE_CHECK": "true",
            **{f"GCE_METADATA_{name}": self.host for name in ("HOST", "ROOT", "IP")},
            "no_proxy": no_proxy,
        }

    def put_files(self, directory, files):
        """Stores texts under a `gs://` directory without a request."""
        bucket, prefix = _split_url(directory)
        for name, text in files.items():
            self.buckets[bucket][prefix + name] = StoredObject(
                text.encode(), next(self.generations)
            )

    def read_files(self, directory):
        bucket, prefix = _split_url(directory)
        return {
            name.removeprefix(prefix): stored.data.decode(errors="replace")
            for name, stored in self.buckets[bucket].items()
            if name.startswith(prefix)
        }


def _split_url(directory):
    bucket, _, prefix = f"{directory}/".removeprefix("gs://").partition("/")
    return bucket, prefix


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _serve_request(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            with self.server.lock:
                status, content, headers = self._handle_request(url.path)
        except HttpStatusError as status_error:
            status, headers = status_error.args[0], {}
            message = self.server.error_messages.get(status, self.responses[status][0])
            error = {"code": status, "message": message}
            content = b"" if status == 304 else {"error": error}
        if isinstance(content, dict):
            content, headers = json.dumps(content).encode(), {"Content-Type": "application/json"}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = _serve_request

    def _handle_request(self, path):
        if not (route := _ROUTE.fullmatch(path)):
            raise HttpStatusError(404)
        bucket, is_about_objects, name = map(unquote, route.groups(""))
        if path.startswith("/upload"):
            return self._upload_object(bucket)
        if self.command == "DELETE":
            self._get_object(bucket, name, "delete")
            del self.server.buckets[bucket][name]
            return 204, b"", {}
        if name:
            return self._read_object(bucket, name)
        objects = self._get_objects(bucket, self.query.get("prefix", ""), "read")
        return (
            200,
            self._list_objects(bucket, objects) if is_about_objects else {"name": bucket},
            {},
        )

    def _get_objects(self, bucket, name, action):
        if self.server.refuse and (status := self.server.refuse(action, name)):
            raise HttpStatusError(status)
        if bucket not in self.server.buckets:
            raise HttpStatusError(404)
        return self.server.buckets[bucket]

    def _get_object(self, bucket, name, action):
        if not (stored := self._get_objects(bucket, name, action).get(name)):
            raise HttpStatusError(404)
        self._check_generation(stored.generation)
        return stored

    def _check_generation(self, generation):
        if int(self.query.get("ifGenerationMatch", generation)) != generation:
            raise HttpStatusError(412)
        if int(self.query.get("ifGenerationNotMatch", -1)) == generation:
            raise HttpStatusError(304)

    def _read_object(self, bucket, name):
        stored = self._get_object(bucket, name, "read")
        if self.query.get("alt") != "media":
            return 200, _build_resource(bucket, name, stored), {}
        headers, size = {"x-goog-generation": stored.generation}, len(stored.data)
        if not (size and "Range" in self.headers):
            return 200, stored.data, headers
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(size - int(last), 0)
        end = min(int(last) + 1, size) if first and last else size
        if start >= size:
            raise HttpStatusError(416)
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        return 206, stored.data[start:end], headers

    def _list_objects(self, bucket, objects):
        prefix, delimiter = self.query.get("prefix", ""), self.query.get("delimiter")
        start, end = self.query.get("startOffset", ""), self.query.get("endOffset")
        items, directories = [], {}
        for name in sorted(objects):
            if not name.startswith(prefix) or name < start or (end and name >= end):
                continue
            if delimiter and (cut := name.find(delimiter, len(prefix))) >= 0:
                directories[name[: cut + 1]] = None
            else:
                items.append(_build_resource(bucket, name, objects[name]))
        return {"kind": "storage#objects", "items": items, "prefixes": list(directories)}

    def _upload_object(self, bucket):
        metadata = None
        if "upload_id" in self.query:
            name, data = self.server.uploads[int(self.query["upload_id"])]
            data += self.body
            if self.headers["Content-Range"].rpartition("/")[2] != str(len(data)):
                return 308, b"", {"Range": f"bytes=0-{len(data) - 1}"}
        elif self.query["uploadType"] == "resumable":
            name = self.query.get("name") or json.loads(self.body)["name"]
            self._get_objects(bucket, name, "write")
            self.server.uploads.append((name, bytearray()))
            location = f"/upload/storage/v1/b/{bucket}/o?upload_id={len(self.server.uploads) - 1}"
            return 200, b"", {"Location": f"http://{self.server.host}{location}"}
        elif self.query["uploadType"] == "multipart":
            parts = self.body.split(f"\n--{self.headers.get_boundary()}".encode())
            description, data = (part.partition(b"\n\n")[2] for part in parts[:2])
            name, metadata = map(json.loads(description).get, ("name", "metadata"))
        else:
            name, data = self.query["name"], self.body
        return 200, self._store_object(bucket, name, bytes(data), metadata), {}

    def _store_object(self, bucket, name, data, metadata=None):
        objects = self._get_objects(bucket, name, "write")
        self._check_generation(objects[name].generation if name in objects else 0)
        objects[name] = StoredObject(data, next(self.server.generations), metadata)
        return _build_resource(bucket, name, objects[name])


def _build_resource(bucket, name, stored):
    return {
        "kind": "storage#object",
        "bucket": bucket,
        "name": name,
        "size": str(len(stored.data)),
        "generation": str(stored.generation),
        "metageneration": "1",
        "md5Hash": base64.b64encode(hashlib.md5(stored.data).digest()).decode(),
        "timeCreated": _TIME,
        "updated": _TIME,
    } | ({"metadata": stored.metadata} if stored.metadata else {})
