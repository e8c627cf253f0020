"""Join tokens, and how a node decides to trust a server."""

import base64
import hashlib
import re
from dataclasses import dataclass

from cryptography.hazmat.primitives.serialization import Encoding

from . import pki, web
from .runtime import Failure, log

BOOTSTRAP = re.compile(r"[a-z0-9]{6}\.[a-z0-9]{16}")


@dataclass
class Token:
    ca_hash: str
    password: str
    is_bootstrap: bool

    def header(self, user: str) -> dict[str, str]:
        """The role of the joining node decides the user, whichever the token names."""
        if self.is_bootstrap:
            return {"Authorization": f"Bearer {self.password}"}
        pair = base64.b64encode(f"{user}:{self.password}".encode()).decode()
        return {"Authorization": f"Basic {pair}"}

    def check(self, bundle: bytes) -> None:
        if self.ca_hash not in ("", actual := ca_hash(bundle)):
            raise Failure(
                "token CA hash does not match the Cluster CA certificate hash: "
                f"{self.ca_hash} != {actual}"
            )


def parse(text: str) -> Token:
    if not text:
        raise Failure("token must not be empty")
    if not text.startswith("K10"):
        return Token("", text, bool(BOOTSTRAP.fullmatch(text)))
    digest, has_digest, rest = text[3:].partition("::")
    if not has_digest:
        digest, rest = "", digest
    if len(digest) not in (0, 64):
        raise Failure("invalid token CA hash length")
    if BOOTSTRAP.fullmatch(rest):
        return Token(digest, rest, True)
    if not (password := rest.partition(":")[2]):
        raise Failure("invalid token format")
    return Token(digest, password, False)


def ca_hash(bundle: bytes) -> str:
    """Of the file if it holds one certificate, and of the first one's root if it holds a chain."""
    link, *others = pki.certificates(bundle)
    by_subject = {other.subject: other for other in others}
    while link.issuer != link.subject and link.issuer in by_subject:
        link = by_subject.pop(link.issuer)
    is_chain = link in others and link.issuer == link.subject
    return hashlib.sha256(link.public_bytes(Encoding.DER) if is_chain else bundle).hexdigest()


def full(bundle: bytes, credentials: str) -> str:
    return f"K10{ca_hash(bundle)}::{credentials}"


def trust(url: str, token: Token) -> str:
    """The server's CA bundle, once it has been checked against the server and the token."""
    if not url.startswith("https://"):
        raise Failure(f"only https:// URLs are supported, invalid scheme: {url}")
    try:
        bundle = web.Client(url, web.context(None)).send("GET", "/cacerts")
    except Failure as error:
        raise Failure(f"failed to get CA certs: {error}") from None
    try:
        pki.certificates(bundle)
        web.Client(url, web.context(bundle.decode())).send("GET", "/cacerts")
    except Failure as error:
        raise Failure(f"CA cert validation failed: {error}") from None
    if not token.ca_hash:
        log(
            "warning",
            "Cluster CA certificate is not trusted by the host CA bundle, "
            "but the token does not include a CA hash.",
        )
    token.check(bundle)
    return bundle.decode()
