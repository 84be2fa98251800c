"""Serves a few tiny wheels as a package index on loopback: index.py FOLDER. It writes its address to FOLDER/address.

While FOLDER/hold exists, a request for a wheel waits, and says so in FOLDER/held. While FOLDER/down does, it fails.
"""

import base64
import hashlib
import sys
import time
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])


def publish(name: str, version: str, *requires: str) -> None:
    wheel = FOLDER / name / f"{name}-{version}-py3-none-any.whl"
    wheel.parent.mkdir(parents=True, exist_ok=True)
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": "\n".join(metadata) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(wheel, "w") as archive:
        record = f"{info}/RECORD,,\n"
        for path, text in files.items():
            archive.writestr(path, text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
            record += f"{path},sha256={digest},{len(text)}\n"
        archive.writestr(f"{info}/RECORD", record)
    with (wheel.parent / "index.html").open("a") as page:
        page.write(f'<a href="{wheel.name}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}">{wheel.name}</a>\n')


class Handler(SimpleHTTPRequestHandler):
    def translate_path(self, path: str) -> str:
        while path.endswith(".whl") and (FOLDER / "hold").exists():
            (FOLDER / "held").touch()
            time.sleep(0.02)
        return str(FOLDER / ("nothing" if (FOLDER / "down").exists() else path.lstrip("/")))


publish("lib", "1.0", "base")
publish("lib", "2.0", "base")
publish("base", "1.0")
publish("linter", "1.0")
publish("labelled", "1.0+cpu")
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
(FOLDER / "draft").write_text(f"http://127.0.0.1:{server.server_port}")
(FOLDER / "draft").rename(FOLDER / "address")
server.serve_forever()
