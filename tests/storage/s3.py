"""A real S3 server on loopback, whose requests a test can make fail."""

import threading
import uuid

import boto3
import s3fs
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from dsguard import storage

SECRET = "not-a-real-secret-7f3a"


class Bucket:
    def __init__(self, endpoint):
        self.name = f"test-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self.client = boto3.client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=self.name)
        # From a request's method and path to the HTTP status that it should fail with, or None.
        self.fail = lambda method, path: None

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def upload(self, folder, prefix):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def keys(self, prefix):
        listing = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix + "/")
        return [entry["Key"].removeprefix(prefix + "/") for entry in listing.get("Contents", [])]

    def download(self, prefix, folder):
        for key in self.keys(prefix):
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(
                self.client.get_object(Bucket=self.name, Key=f"{prefix}/{key}")["Body"].read()
            )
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
    threading.Thread(target=server.serve_forever, daemon=True).start()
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
