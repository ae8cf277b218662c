"""A real S3 server on loopback, whose requests a test can make fail."""

import threading
import uuid

import s3fs
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import get_canned_acl, s3_backends
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from dsguard import storage

SECRET = "not-a-real-secret-7f3a"


class Bucket:
    def __init__(self, endpoint):
        self.name = f"test-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self.endpoint = endpoint
        # Straight into the server's memory, which is far quicker than a request for each object.
        self._backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self._objects = self._backend.create_bucket(self.name, "us-east-1").keys
        # From a request's method and path to the HTTP status that it should fail with, or None.
        self.fail = lambda method, path: None

    def put(self, key, data, public=False):
        stored = self._backend.put_object(self.name, key, data)
        if public:
            stored.set_acl(get_canned_acl("public-read"))

    def upload(self, folder, prefix):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def keys(self, prefix):
        return sorted(key.removeprefix(prefix + "/") for key in self._objects if key.startswith(prefix + "/"))

    def download(self, prefix, folder):
        for key in self.keys(prefix):
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(self._objects[f"{prefix}/{key}"].value)
        return folder


def serve(monkeypatch):
    moto, made = DomainDispatcherApplication(create_backend_app), []

    def application(environment, respond):
        status = made and made[0].fail(environment["REQUEST_METHOD"], environment["PATH_INFO"])
        if not status:
            return moto(environment, respond)
        environment["wsgi.input"].read(int(environment.get("CONTENT_LENGTH") or 0))
        respond(f"{status} Injected", [("Content-Type", "application/xml")])
        code = "AccessDenied" if status == 403 else "SlowDown"
        return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]

    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    storage._remote.cache_clear()
    made.append(Bucket(endpoint))
    yield made[0]
    server.shutdown()
