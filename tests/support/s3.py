"""A real S3 server, MinIO, on loopback."""

import json
import subprocess

import botocore.session
import httpx

from tests.support.programs import program
from tests.support.waiting import free_port, wait_for

ROOT = {"aws_access_key_id": "lab-admin", "aws_secret_access_key": "lab-admin-secret"}


class S3:
    def __init__(self, folder):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        env = {
            "MINIO_ROOT_USER": ROOT["aws_access_key_id"],
            "MINIO_ROOT_PASSWORD": ROOT["aws_secret_access_key"],
        }
        env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder)}
        command = [program("minio", "minio-server"), "server", "--quiet", f"--address=127.0.0.1:{port}"]
        self.process = subprocess.Popen([*command, folder / "data"], env=env, stdout=subprocess.DEVNULL)

    def __enter__(self):
        wait_for(self._answers, every=0.2)
        self.admin = self._client("s3")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def sign_in(self, monkeypatch, *statements):
        """Gives this process and its children a key that may do only what the statements allow."""
        policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **each} for each in statements]}
        role = {"RoleArn": "arn:aws:iam::0:role/testyard", "RoleSessionName": "testyard"}
        key = self._client("sts").assume_role(**role, Policy=json.dumps(policy))["Credentials"]
        monkeypatch.setenv("AWS_ENDPOINT_URL", self.url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key["AccessKeyId"])
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key["SecretAccessKey"])
        monkeypatch.setenv("AWS_SESSION_TOKEN", key["SessionToken"])

    def _client(self, service):
        session = botocore.session.get_session()
        return session.create_client(service, "us-east-1", endpoint_url=self.url, **ROOT)

    def _answers(self):
        assert self.process.poll() is None
        try:
            return httpx.get(f"{self.url}/minio/health/cluster").is_success
        except httpx.TransportError:
            return False
