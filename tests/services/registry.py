"""Serves two tiny images from Debian's docker-registry on loopback: registry.py FOLDER.

Each holds busybox, and its number in /etc/marker. Their references go to FOLDER/1 and FOLDER/2, their files to
FOLDER/root1 and FOLDER/root2, and last the registry's address to FOLDER/address.
"""

import gzip
import hashlib
import io
import json
import shutil
import socket
import subprocess
import sys
import tarfile
import time
import urllib.error
import urllib.request
from pathlib import Path

FOLDER = Path(sys.argv[1])
OCI = "application/vnd.oci.image"


def send(method: str, url: str, data: bytes = b"", kind: str = "application/octet-stream") -> str:
    request = urllib.request.Request(url, data, {"Content-Type": kind}, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return str(response.headers["Location"])


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def blob(repository: str, kind: str, data: bytes) -> dict[str, object]:
    send("PUT", send("POST", f"{repository}/blobs/uploads/") + f"&digest={digest(data)}", data)
    return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}


def layer(number: int) -> bytes:
    root = FOLDER / f"root{number}"
    for name in ["bin", "dev", "etc", "proc", "sys", "tmp"]:
        (root / name).mkdir(parents=True)
    shutil.copy(shutil.which("busybox") or sys.exit("it needs busybox-static"), root / "bin")
    for name in ["sh", "cat", "env", "id", "ls", "sleep", "touch"]:
        (root / "bin" / name).symlink_to("busybox")
    for name, text in [("marker", number), ("passwd", "root:x:0:0::/:/bin/sh"), ("group", "root:x:0:")]:
        (root / "etc" / name).write_text(f"{text}\n")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(root, ".")
    return packed.getvalue()


def push(address: str, number: int) -> None:
    repository, files = f"http://{address}/v2/tiny", layer(number)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Entrypoint": ["/bin/sleep", "600"]},
        "rootfs": {"type": "layers", "diff_ids": [digest(files)]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": blob(repository, "config.v1+json", json.dumps(config).encode()),
        "layers": [blob(repository, "layer.v1.tar+gzip", gzip.compress(files))],
    }
    text = json.dumps(manifest).encode()
    send("PUT", f"{repository}/manifests/v{number}", text, f"{OCI}.manifest.v1+json")
    (FOLDER / str(number)).write_text(f"{address}/tiny@{digest(text)}")


def main() -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    FOLDER.mkdir(exist_ok=True)
    storage = {"filesystem": {"rootdirectory": str(FOLDER / "blobs")}}
    (FOLDER / "config.yml").write_text(json.dumps({"version": 0.1, "storage": storage, "http": {"addr": address}}))
    with subprocess.Popen(["docker-registry", "serve", FOLDER / "config.yml"]) as registry:
        while registry.poll() is None:
            try:
                send("GET", f"http://{address}/v2/")
                break
            except urllib.error.URLError:
                time.sleep(0.05)
        push(address, 1)
        push(address, 2)
        (FOLDER / "address").write_text(address)


main()
