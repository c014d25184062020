"""Small imitations, over a folder, of writing to Google Cloud Storage and of Azure Blobs."""

import base64
import hashlib
import json
import threading
import uuid
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from remotes import Files

_ACCOUNT = "/account/"
_DATE = "Mon, 01 Jan 2001 00:00:00 GMT"
_writing = threading.Lock()


def azure_connection(server):
    key = base64.b64encode(b"not-a-real-key").decode()
    endpoint = f"{server.address}{_ACCOUNT}".rstrip("/")
    return f"AccountName=account;AccountKey={key};BlobEndpoint={endpoint}"


def _md5(content):
    return base64.b64encode(hashlib.md5(content).digest()).decode()


class Buckets(Files):
    """Each folder is a bucket, and a container. Both APIs write whole objects, or nothing."""

    def body(self):
        size = int(self.headers["Content-Length"])
        content = self.rfile.read(size)
        if len(content) < size:
            raise ConnectionError
        return content

    def store(self, path, content, only_if_absent):
        with _writing:
            if only_if_absent and path.exists():
                return False
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary = Path(self.directory, uuid.uuid4().hex)
            temporary.write_bytes(content)
            temporary.rename(path)
            return True

    def do_POST(self):
        """Google's objects.insert, as a multipart upload."""
        address = urlsplit(self.path)
        boundary = f"--{self.headers.get_boundary()}".encode()
        _, facts, media, _ = self.body().split(boundary)
        name = json.loads(facts[facts.index(b"{") :])["name"]
        ending = b"\r\n" if media.startswith(b"\r\n") else b"\n"
        content = media.partition(2 * ending)[2].removesuffix(ending)
        path = Path(self.directory, address.path.split("/")[-2], name)
        if not self.store(path, content, "ifGenerationMatch=0" in address.query):
            error = {"error": {"code": 412, "message": "conditionNotMet"}}
            return self.reply(412, json.dumps(error).encode(), {})
        answer = {"name": name, "size": str(len(content)), "md5Hash": _md5(content)}
        return self.reply(200, json.dumps(answer).encode(), {})

    def blob(self):
        address = urlsplit(self.path)
        path = Path(self.directory, unquote(address.path.removeprefix(_ACCOUNT)))
        return path, dict(parse_qsl(address.query))

    def do_PUT(self):
        """Azure's Put Blob."""
        content = self.body()
        assert self.headers["Content-MD5"] == _md5(content)
        if not self.store(self.blob()[0], content, self.headers["If-None-Match"] == "*"):
            return self.reply(409, b"", {"x-ms-error-code": "BlobAlreadyExists"})
        return self.reply(201, b"", {"ETag": '"1"', "Last-Modified": _DATE})

    def do_HEAD(self):
        """Azure's Get Blob Properties."""
        path, _ = self.blob()
        self.send_response(200 if path.is_file() else 404)
        self.send_header("Content-Length", path.stat().st_size if path.is_file() else 0)
        self.send_header("x-ms-blob-type", "BlockBlob")
        self.end_headers()

    def do_GET(self):
        """Azure's Get Blob and List Blobs. All else is Google's, or the web's."""
        if not self.path.startswith(_ACCOUNT):
            return super().do_GET()
        path, query = self.blob()
        if query.get("comp") == "list":
            return self.reply(200, self.blobs(path, query), {"Content-Type": "application/xml"})
        if query.get("restype") == "container":
            return self.reply(200, b"", {})
        if not path.is_file():
            return self.reply(404, b"", {"x-ms-error-code": "BlobNotFound"})
        self.headers["Range"] = self.headers.get("x-ms-range", "")
        facts = {"x-ms-blob-type": "BlockBlob", "ETag": '"1"', "Last-Modified": _DATE}
        return self.reply(*self.ranged(path.read_bytes(), facts))

    def blobs(self, container, query):
        prefix = query.get("prefix", "")
        entries = {}
        for path in container.rglob("*"):
            name = path.relative_to(container).as_posix()
            if not path.is_file() or not name.startswith(prefix):
                continue
            first, slash, _ = name.removeprefix(prefix).partition("/")
            if slash and query.get("delimiter"):
                name = f"{prefix}{first}/"
                entries[name] = f"<BlobPrefix><Name>{escape(name)}</Name></BlobPrefix>"
            else:
                size = f"<Content-Length>{path.stat().st_size}</Content-Length>"
                facts = f"<Properties>{size}<BlobType>BlockBlob</BlobType></Properties>"
                entries[name] = f"<Blob><Name>{escape(name)}</Name>{facts}</Blob>"
        listed = "".join(entries[name] for name in sorted(entries))
        return (
            f'<?xml version="1.0"?><EnumerationResults ContainerName="{container.name}">'
            f"<Blobs>{listed}</Blobs><NextMarker/></EnumerationResults>"
        ).encode()
