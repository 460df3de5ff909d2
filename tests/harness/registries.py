"""A company's proxy, behind which npm.test, python.test and crates.test each have one package, "leaf".

usage: registries.py FOLDER

It prints its address, and demands the login "ann:proxy-password". Any other host answers "hello from HOST".
FOLDER/hosts has a line for each request.
"""

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tls_proxy import AnswersTunnels

LOGIN = "Basic " + base64.b64encode(b"ann:proxy-password").decode()
WHEEL = "leaf-1.0.0-py3-none-any.whl"


def tarball(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def wheel(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def pages():
    manifest = {"name": "leaf", "version": "1.0.0"}
    release = {**manifest, "dist": {"tarball": "https://npm.test/leaf.tgz"}}
    crate = tarball(
        {
            "leaf-1.0.0/Cargo.toml": '[package]\nname = "leaf"\nversion = "1.0.0"\nedition = "2021"\n',
            "leaf-1.0.0/src/lib.rs": "pub const SIZE: u8 = 7;\n",
        }
    )
    entry = {"name": "leaf", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    return {
        "npm.test/leaf": {"name": "leaf", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}},
        "npm.test/leaf.tgz": tarball({"package/package.json": json.dumps(manifest), "package/index.js": ""}),
        "python.test/simple/leaf/": f'<!DOCTYPE html><a href="https://files.test/{WHEEL}">{WHEEL}</a>'.encode(),
        f"files.test/{WHEEL}": wheel(
            {
                "leaf.py": "",
                "leaf-1.0.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: leaf\nVersion: 1.0.0\n",
                "leaf-1.0.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                "leaf-1.0.0.dist-info/RECORD": "",
            }
        ),
        "crates.test/config.json": {"dl": "https://crates.test/{crate}.crate"},
        "crates.test/le/af/leaf": entry,
        "crates.test/leaf.crate": crate,
    }


class Handler(AnswersTunnels, BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        if self.headers["proxy-authorization"] != LOGIN:
            return self.send_error(407)
        return super().do_CONNECT()

    def do_GET(self):
        host = self.headers["host"]
        with open(self.server.folder / "hosts", "a") as log:
            print(host, file=log)
        page = self.server.pages.get(host + self.path, f"hello from {host}".encode())
        body = json.dumps(page).encode() if isinstance(page, dict) else page
        self.send_response(200)
        self.send_header("content-type", "application/json" if isinstance(page, dict) else "text/html")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder, server.pages = Path(sys.argv[1]), pages()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
