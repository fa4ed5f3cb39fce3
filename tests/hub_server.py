"""A stand-in for Hugging Face on the loopback address, for the real client."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants


@contextmanager
def serving(handler, monkeypatch, cache):
    """This process's client then knows no other host, and sends no token."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.address = address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)  # which would save an answer in HF_HOME
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


class Repositories(BaseHTTPRequestHandler):
    """Takes uploads and serves them. `server.repositories` has, by name, each commit's files, oldest first."""

    def do_POST(self):
        body, path = self._body(), urlsplit(self.path).path
        if path == "/api/validate-yaml":
            return self._answer({})
        if path == "/api/repos/create":
            name = "{organization}/{name}".format(**json.loads(body))
            self.server.repositories.setdefault(name, {"0" * 40: {".gitattributes": b"*.safetensors filter=lfs\n"}})
            return self._answer({"url": f"{self.server.address}/{name}"})
        name, action = re.fullmatch("/api/models/(.+)/(preupload|commit)/main", path).groups()
        if action == "preupload":
            modes = [one | {"uploadMode": "regular", "shouldIgnore": False} for one in json.loads(body)["files"]]
            return self._answer({"files": modes})
        commits, commit = self.server.repositories[name], hashlib.sha1(body).hexdigest()
        added = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
        commits[commit] = [*commits.values()][-1] | {one["path"]: base64.b64decode(one["content"]) for one in added}
        return self._answer({"commitUrl": f"{self.server.address}/{name}/commit/{commit}", "commitOid": commit})

    def do_GET(self):
        name, _, rest = urlsplit(self.path).path[1:].partition("/resolve/")
        revision, _, file = map(unquote, rest.partition("/"))
        if (commits := self.server.repositories.get(name)) is None:
            return self._answer({}, 404, {"X-Error-Code": "RepoNotFound"})
        if (commit := [*commits][-1] if revision == "main" else revision) not in commits:
            return self._answer({}, 404, {"X-Error-Code": "RevisionNotFound"})
        if (content := commits[commit].get(file)) is None:
            return self._answer({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return self._answer(content, 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()})

    do_HEAD = do_GET

    def _body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def _answer(self, content, status=200, headers={}):  # noqa: B006 - it is only read
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def log_message(self, *_):
        pass
