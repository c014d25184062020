"""Servers on the loopback address, for the tests of remote sources and catalogs.

There is a web server that can also answer as Google Cloud Storage, SeaweedFS as S3, and a proxy
that drops connections.
"""

import base64
import gc
import hashlib
import json
import mmap
import os
import random
import re
import selectors
import socket
import socketserver
import threading
import urllib.parse
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from processes import free_port, started, wait_until

KEY, SECRET = "tester", "not-a-real-secret"


@contextmanager
def serving(server):
    """Run a server in a thread for the length of the block.

    Garbage is not collected meanwhile. To free an h5py object, the server's thread would need the
    lock that h5py holds while it waits for that thread's reply.
    """
    server.daemon_threads = True
    server.handle_error = lambda *_: None  # Clients hang up, which would print a traceback.
    collects = gc.isenabled()
    gc.disable()
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()
            if collects:
                gc.enable()


class Files(SimpleHTTPRequestHandler):
    """Python's own server, with ranges and tags unless the server is `plain`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.asked.append(self.path)
        answer = self.server.answers(self)
        if answer:
            return self.reply(*answer)
        refusal = self.server.refuses(self.path)
        if refusal:
            return self.send_error(refusal)
        match = re.match(r"(?:/download)?/storage/v1/b/([^/]+)/o/?([^?]*)\??(.*)", self.path)
        if match:
            bucket, name, query = match.groups()
            return self.as_google(urllib.parse.unquote(bucket), urllib.parse.unquote(name), query)
        path = Path(self.translate_path(self.path))
        return super().do_GET() if self.server.plain or not path.is_file() else self.send_file(path)

    def send_file(self, path):
        with path.open("rb") as file:
            is_large = os.fstat(file.fileno()).st_size > 1 << 20
            content = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if is_large else file.read()
        return self.reply(*self.ranged(content, self.server.stamps(path)))

    def copyfile(self, source, destination):
        while block := source.read(1 << 16):
            self.server.sent.append(len(block))
            destination.write(block)

    def ranged(self, content, headers):
        """The code, the body and the headers of a good reply with this content."""
        match = re.fullmatch(r"bytes=(\d*)-(\d+)", self.headers.get("Range", ""))
        if not match:
            return 200, content, headers
        first, last = int(match[1] or 0), int(match[2])
        if not match[1]:  # The last so many bytes.
            first, last = max(len(content) - last, 0), len(content)
        part = content[first : last + 1]
        sent = {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(content)}"}
        return 206 if first < len(content) else 416, part, headers | sent

    def reply(self, code, content, headers):
        self.send_response(code)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.server.sent.append(len(content))
        self.wfile.write(content)

    def as_google(self, bucket, name, query):
        """The JSON API's objects.get and objects.list, in pages of `page_size`."""
        folder = Path(self.directory, bucket)
        query = dict(urllib.parse.parse_qsl(query))

        def facts(key):
            status = (folder / key).stat()
            return {
                "kind": "storage#object",
                "name": key,
                "size": str(status.st_size),
                "md5Hash": base64.b64encode(
                    hashlib.md5((folder / key).read_bytes()).digest()
                ).decode(),
                "generation": status.st_mtime_ns,
            }

        if name and not (folder / name).is_file():
            return self.reply(404, b"{}", {})
        if query.get("alt") == "media":
            return self.send_file(folder / name)
        if name:
            return self.reply(200, json.dumps(facts(name)).encode(), {})
        prefix = query.get("prefix", "")
        first = int(query.get("pageToken", 0))
        stop = first + self.server.page_size
        paths = (folder / prefix.rpartition("/")[0]).rglob("*")
        keys = (str(path.relative_to(folder)) for path in paths if path.is_file())
        rests = {key.removeprefix(prefix) for key in keys if key.startswith(prefix)}
        if query.get("delimiter"):
            rests = {"".join(rest.partition("/")[:2]) for rest in rests}
        page = [prefix + rest for rest in sorted(rests)[first:stop]]
        answer = {
            "kind": "storage#objects",
            "items": [facts(key) for key in page if not key.endswith("/")],
            "prefixes": [key for key in page if key.endswith("/")],
            **({"nextPageToken": str(stop)} if stop < len(rests) else {}),
        }
        return self.reply(200, json.dumps(answer).encode(), {})


def web_server(folder, handler=Files):
    """Serve a folder. `asked` lists the requests, and `refuses` maps a path to an error code.

    `answers` may give a request its code, body and headers, and `stamps` gives a file's headers.
    `sent` has the sizes of the bodies, or of their parts.
    """

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    server = Server(("127.0.0.1", 0), partial(handler, directory=folder))
    server.asked = []
    server.sent = []
    server.page_size = 7
    server.plain = False
    server.refuses = lambda _: None
    server.answers = lambda _: None
    server.stamps = lambda path: {"ETag": f'"{path.stat().st_mtime_ns}"'}
    server.address = f"http://127.0.0.1:{server.server_port}"
    return serving(server)


class Relay(socketserver.BaseRequestHandler):
    """Passes bytes both ways, but hangs up after whatever `spoil` gives in place of a reply's."""

    def handle(self):
        proxy = self.server
        with socket.create_connection(("127.0.0.1", proxy.target)) as far, suppress(OSError):
            waiting = selectors.PollSelector()
            for one, other in ((self.request, far), (far, self.request)):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                waiting.register(one, selectors.EVENT_READ, other)
            while True:
                for key, _ in waiting.select():
                    content = key.fileobj.recv(1 << 16)
                    if not content:
                        return
                    spoilt = proxy.spoil(content) if key.fileobj is far else None
                    if spoilt is not None:
                        proxy.dropped += 1
                        key.data.sendall(spoilt)
                        return
                    key.data.sendall(content)


def dropping_proxy(target, every):
    """A proxy to the port `target`, which counts in `dropped` the connections that it cuts."""
    reads = count(1)
    return _proxy(target, lambda part: None if next(reads) % every else part[: len(part) // 2])


def failing_proxy(target, share=0.1):
    """A proxy that cuts this share of the replies short, or makes an error of them."""
    chance = random.Random(0)

    def spoil(part):
        if not part.startswith(b"HTTP/1.1 2") or chance.random() >= share:
            return None
        error = b"HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
        return chance.choice([part[: len(part) // 2], part[:-1], error % 500, error % 503])

    return _proxy(target, spoil)


def _proxy(target, spoil):
    class Proxy(socketserver.ThreadingTCPServer):
        request_queue_size = 128

    proxy = Proxy(("127.0.0.1", 0), Relay)
    proxy.target = target
    proxy.spoil = spoil
    proxy.dropped = 0
    proxy.address = f"http://127.0.0.1:{proxy.server_address[1]}"
    return serving(proxy)


@contextmanager
def s3_server(folder, volume_megabytes=64):
    """Yields its port and a client. Anyone may read the bucket `public`, but not `private`.

    Anyone may read `unlisted` too, but not list it.
    """
    import s3fs

    identities = [
        {"name": "anonymous", "actions": ["Read:public", "List:public", "Read:unlisted"]},
        {
            "name": KEY,
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin"],
        },
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [
        *("weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-dir=.", "-master.peers=none"),
        *(f"-master.volumeSizeLimitMB={volume_megabytes}", "-volume.max=40"),
        "-volume.preStopSeconds=0",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (folder / "log").open("w") as log, started(command, cwd=folder, stdout=log, stderr=log):

        def is_up():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

        wait_until(is_up)
        address = f"http://127.0.0.1:{ports['s3.port']}"
        client = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=address, use_listings_cache=False
        )
        for bucket in ("public", "private", "unlisted"):
            client.mkdir(bucket)
        yield ports["s3.port"], client


def isolate_cloud_clients():
    """No test may find real credentials, or ask a metadata service for them."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AZURE_STORAGE_ANON="true",
        NO_GCE_CHECK="true",
        NO_PROXY="127.0.0.1",
        no_proxy="127.0.0.1",
    )
