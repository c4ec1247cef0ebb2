"""Clients of an API server whose authority has no key identifiers, as on older EKS clusters."""

import datetime
import ipaddress
import ssl
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kubernetes import client

from rayshift_hooks.errors import ApiError
from rayshift_hooks.kube.client import Api
from rayshift_node.autoscaler import kube
from tests.unit.loopback import running

PEM = serialization.Encoding.PEM


class Empty(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")


def issue(folder: Path) -> None:
    """Writes ca.crt and server.pem."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server")}
    names = {name: x509.Name.from_rfc4514_string(f"CN={name}") for name in keys}
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)

    def certificate(name: str, extension: x509.ExtensionType) -> bytes:
        builder = x509.CertificateBuilder(names["ca"], names[name], keys[name].public_key(), 1, now - day, now + day)
        return builder.add_extension(extension, critical=True).sign(keys["ca"], hashes.SHA256()).public_bytes(PEM)

    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    key = keys["server"].private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "ca.crt").write_bytes(certificate("ca", x509.BasicConstraints(ca=True, path_length=None)))
    (folder / "server.pem").write_bytes(key + certificate("server", address))


@pytest.fixture
def port(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[int]:
    """Of the server. New contexts are strict, as from Python 3.13."""

    def strict(create: Any) -> Any:
        def created(*arguments: Any, **options: Any) -> ssl.SSLContext:
            context: ssl.SSLContext = create(*arguments, **options)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            return context

        return created

    monkeypatch.setattr(ssl, "create_default_context", strict(ssl.create_default_context))
    for module in (urllib3.connection, urllib3.util):
        monkeypatch.setattr(module, "create_urllib3_context", strict(urllib3.util.ssl_.create_urllib3_context))
    issue(tmp_path)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), HTTPServer(("127.0.0.1", 0), Empty)
    context.load_cert_chain(tmp_path / "server.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with running(server) as number:
        yield number


def test_the_autoscaler_takes_an_old_authority_and_no_other(
    port: int, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "token").write_text("token")
    monkeypatch.setattr(kube, "KUBE_DIR", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(port))
    assert kube.Kube("ml").call("GET", "pods") == {}
    issue(tmp_path)
    with pytest.raises(ssl.SSLCertVerificationError):
        kube.Kube("ml").call("GET", "pods")


def test_the_hooks_take_an_old_authority_and_no_other(
    port: int, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(Api, "retry", Api.retry.new(total=0))
    configuration = client.Configuration(host=f"https://127.0.0.1:{port}", ssl_ca_cert=str(tmp_path / "ca.crt"))
    configuration.proxy = None
    assert Api(client.ApiClient(configuration), "ml").get("Pod", "any") == {}
    issue(tmp_path)
    with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
        Api(client.ApiClient(configuration), "ml").get("Pod", "any")
    configuration.verify_ssl = False
    with pytest.warns(urllib3.exceptions.InsecureRequestWarning):
        assert Api(client.ApiClient(configuration), "ml").get("Pod", "any") == {}
