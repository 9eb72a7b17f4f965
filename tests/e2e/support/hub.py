"""A Hugging Face hub on loopback, with a separate store for large files as the real one has."""

import hashlib
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

COMMIT = "0123456789abcdef0123456789abcdef01234567"


@dataclass
class Seen:
    server: str  # "hub" or "store"
    method: str
    name: str
    revision: str
    headers: dict


def is_large(name):
    return name.endswith((".safetensors", ".onnx", ".gguf"))


def blob_hash(name, content):
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def isolated_environment(hub, home):
    """Points minke at the mock and at an empty cache, and at nothing that this machine has set."""
    ours = [name for name in os.environ if name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy")]
    ours += ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "XDG_CACHE_HOME", "TRANSFORMERS_OFFLINE"]
    return dict.fromkeys(ours) | {"HF_ENDPOINT": hub.url, "HF_HOME": home}


def private_authority(folder):
    """A certificate for loopback that signs itself, and a server's context that presents it."""
    certificate, key = folder / "hub.pem", folder / "hub.key"
    if not (openssl := shutil.which("openssl")):
        pytest.skip("needs the openssl program")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub"
    options = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-out", certificate, "-keyout", key]
    subprocess.run([openssl, *request.split(), *options], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return certificate, tls


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        if is_large(self.path):
            time.sleep(self.server.hub.seconds_per_shard)
        self.do_GET()

    def do_GET(self):
        hub, role = self.server.hub, self.server.role
        path = urlsplit(self.path).path
        if path.startswith("/api/models/"):
            path = path.removeprefix("/api/models") + "/"
        _, owner, model, route, revision, name = map(unquote, path.split("/", 5))
        hub.seen.append(Seen(role, self.command, name, revision, dict(self.headers)))
        if role == "store":
            return self.send_file(name, {})
        if f"{owner}/{model}" != hub.model:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if revision not in (*hub.branches, COMMIT):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if route == "revision":
            listing = json.dumps({"sha": COMMIT, "siblings": [{"rfilename": name} for name in hub.files]}).encode()
            self.reply(200, {"Content-Length": len(listing)})
            return self.wfile.write(listing)
        if name not in hub.files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})

        content = hub.files[name]
        tag = f'"{blob_hash(name, content)}"'
        headers = {"X-Repo-Commit": COMMIT, "X-Linked-Etag": tag}
        if route == "cached":
            return self.send_file(name, {"X-Repo-Commit": COMMIT, "ETag": tag} | hub.false_headers.get(name, {}))
        if is_large(name):
            headers |= {"X-Linked-Size": len(content), "Location": hub.store_url + urlsplit(self.path).path}
        else:
            headers["Location"] = f"/{hub.model}/cached/{COMMIT}/{name}"
        return self.reply(302 if is_large(name) else 307, headers | hub.false_headers.get(name, {}))

    def reply(self, status, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_file(self, name, headers):
        hub = self.server.hub
        content = hub.files[name]
        faults = hub.faults.get(name, [])
        fault = faults.pop(0) if faults and self.command == "GET" else None
        if isinstance(fault, int):
            return self.reply(fault, {})
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if fault != "no ranges" else 0
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        body = content[start:]
        self.reply(206 if start else 200, headers | {"Content-Length": len(body)})
        if self.command == "HEAD":
            return
        if fault in ("cut", "stall", "silence"):
            self.wfile.write(b"" if fault == "silence" else body[: len(body) // 2])
            if fault != "cut":
                hub.closing.wait(60)
            self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self.wfile.write(body[:-1] + bytes([body[-1] ^ 1]) if fault == "corrupt" else body)


class QuietServer(ThreadingHTTPServer):
    def handle_error(self, *_):
        """Clients that hang up are part of the tests."""


class MockHub:
    """Serves a folder as one model.

    `faults` maps a file's name to what its next downloads meet: a status, "cut" or "stall" half way, "silence"
    after the headers, "corrupt" or "no ranges".
    """

    model = "whales/minke-tiny"

    def __init__(self, folder, tls=None):
        self.files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        self.branches = ["main"]
        self.token = None
        self.seconds_per_shard = 0  # to describe it
        self.faults = {}
        self.false_headers = {}
        self.seen = []
        self.closing = threading.Event()
        self._servers = []
        self.url = self._start("hub", tls)
        self.store_url = self._start("store", tls).replace("127.0.0.1", "localhost")

    def _start(self, role, tls):
        server = QuietServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def downloads(self, name=None):
        """The requests that the store got for the bytes of large files."""
        return [
            seen for seen in self.seen if (seen.server, seen.method) == ("store", "GET") and name in (None, seen.name)
        ]
