"""Certificates. A pair is named by its path without `.crt` and `.key`."""

import base64
import ipaddress
import os
import re
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from .runtime import Failure, log, write

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
PEM = serialization.Encoding.PEM
RENEWAL = timedelta(days=120)
CLIENT, SERVER = ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH
AUTHORITIES = ["server-ca", "client-ca", "request-header-ca", "etcd/peer-ca", "etcd/server-ca"]


def crt(pair: Path) -> Path:
    return Path(f"{pair}.crt")


def key(pair: Path) -> Path:
    return Path(f"{pair}.key")


def certificates(pem: bytes) -> list[x509.Certificate]:
    blocks = re.findall(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", pem, re.DOTALL)
    if not blocks:
        raise Failure("data does not contain any valid RSA or ECDSA certificates")
    return [x509.load_pem_x509_certificate(block) for block in blocks]


def load_key(path: Path) -> Key:
    try:
        loaded = serialization.load_pem_private_key(path.read_bytes(), None)
    except (ValueError, TypeError):
        loaded = None
    if not isinstance(loaded, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
        raise Failure(f"{path}: data does not contain a valid RSA or ECDSA private key")
    return loaded


def key_pem(private: Key) -> bytes:
    plain = serialization.PrivateFormat.TraditionalOpenSSL
    return private.private_bytes(PEM, plain, serialization.NoEncryption())


def _draft(subject: x509.Name, private: Key, days: int) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        subject_name=subject,
        public_key=private.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.utcnow() - timedelta(hours=1),
        not_valid_after=datetime.utcnow() + timedelta(days=days),
    )


def _subject(name: str, groups: Sequence[str] = ()) -> x509.Name:
    parts = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*parts, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def ensure_authorities(tls: Path) -> None:
    """Makes those that the user has not placed there."""
    for name in AUTHORITIES:
        if crt(tls / name).exists() and key(tls / name).exists():
            continue
        private = ec.generate_private_key(ec.SECP256R1())
        prefix = name.replace("/", "-") if "/" in name else f"k3s-{name}"
        subject = _subject(f"{prefix}@{int(time.time())}")
        draft = _draft(subject, private, 3650).issuer_name(subject)
        draft = draft.add_extension(x509.BasicConstraints(True, None), critical=True)
        usage = x509.KeyUsage(True, False, True, False, False, True, False, False, False)
        draft = draft.add_extension(usage, critical=True)
        write(key(tls / name), key_pem(private))
        write(crt(tls / name), draft.sign(private, hashes.SHA256()).public_bytes(PEM), 0o644)
    if not (tls / "service.key").exists():
        write(tls / "service.key", key_pem(rsa.generate_private_key(65537, 2048)))
    if not (tls / "service.current.key").exists():
        write(tls / "service.current.key", key_pem(load_key(tls / "service.key")))


def _alternative(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _alternatives(leaf: x509.Certificate) -> list[x509.GeneralName]:
    values = [extension.value for extension in leaf.extensions]
    return [name for it in values if isinstance(it, x509.SubjectAlternativeName) for name in it]


def issue(
    authority: Path, name: str, groups: Sequence[str] = (), hosts: Sequence[str] = ()
) -> tuple[bytes, bytes]:
    """A certificate with its chain, and its key. With `hosts` it may serve too."""
    chain = crt(authority).read_bytes()
    signer, signer_key = certificates(chain)[0], load_key(key(authority))
    if signer.public_key().public_bytes(*_PUBLIC) != signer_key.public_key().public_bytes(*_PUBLIC):
        raise Failure("x509: provided PrivateKey doesn't match parent's PublicKey")
    private = ec.generate_private_key(ec.SECP256R1())
    days = int(os.environ.get("CATTLE_NEW_SIGNED_CERT_EXPIRATION_DAYS", "365"))
    draft = _draft(_subject(name, groups), private, days).issuer_name(signer.subject)
    usages = x509.ExtendedKeyUsage([SERVER, CLIENT] if hosts else [CLIENT])
    draft = draft.add_extension(usages, critical=False)
    if hosts:
        names = x509.SubjectAlternativeName(map(_alternative, dict.fromkeys(hosts)))
        draft = draft.add_extension(names, critical=False)
    return draft.sign(signer_key, hashes.SHA256()).public_bytes(PEM) + chain, key_pem(private)


_PUBLIC = (PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def ensure_leaf(
    pair: Path, authority: Path, name: str, groups: Sequence[str] = (), hosts: Sequence[str] = ()
) -> None:
    """Keeps a certificate unless it nears its end, lacks a name or has another issuer."""
    if crt(pair).exists() and key(pair).exists():
        leaf, *chain = certificates(crt(pair).read_bytes())
        if (
            leaf.not_valid_after - datetime.utcnow() > RENEWAL
            and chain == certificates(crt(authority).read_bytes())
            and all(_alternative(host) in _alternatives(leaf) for host in hosts)
        ):
            return
    certificate, private = issue(authority, name, groups, hosts)
    write(key(pair), private)
    write(crt(pair), certificate, 0o644)
    log("info", f"certificate CN={name} signed by {authority.name}")


def kubeconfig(url: str, ca: Path, pair: Path) -> str:
    def data(path: Path) -> str:
        return base64.b64encode(path.read_bytes()).decode()

    cluster = {"certificate-authority-data": data(ca), "server": url}
    user = {"client-certificate-data": data(crt(pair)), "client-key-data": data(key(pair))}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [{"name": "default", "user": user}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
        "current-context": "default",
    }
    return yaml.safe_dump(document)
