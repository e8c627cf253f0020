"""Datastores other than the embedded etcd.

k3s puts kine between kube-apiserver and SQL. The lab has no kine, so the objects go to a real etcd
that lives beside the database, and only the bootstrap data goes to the database itself.
"""

import re
import secrets
import sqlite3
import ssl
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pymysql

from . import etcd
from .bootstrap import Store
from .config import Config
from .runtime import Child, Failure, fatal, log, retry, with_extra

# Of lab-kine.service, which starts and stops with MariaDB.
KINE_PORT = 23790
SQLITE_URL = "http://127.0.0.1:2399"


@dataclass
class Datastore:
    store: Store
    api_server_flags: dict[str, object]


class MySql:
    def __init__(self, dsn: str) -> None:
        # As Go's driver splits it: at the last slash, the last @ before that, and the first colon.
        front, has_slash, back = dsn.rpartition("/")
        if not has_slash:
            raise Failure("invalid DSN: missing the slash separating the database name")
        login, _, network = front.rpartition("@")
        user, _, password = login.partition(":")
        if "(" in network and not network.endswith(")"):
            raise Failure("invalid DSN: network address not terminated (missing closing brace)")
        if not (found := re.fullmatch(r"(?:tcp)?(?:\(([^:]*)(?::(\d+))?\))?", network)):
            raise Failure(f"default addr for network '{network}' unknown")
        self.host, port = found[1] or "127.0.0.1", int(found[2] or 3306)
        database = back.partition("?")[0] or "kubernetes"
        try:
            self._connection = pymysql.connect(
                host=self.host, port=port, user=user, password=password.encode(), autocommit=True
            )
        except pymysql.MySQLError as error:
            if isinstance(cause := getattr(error, "original_exception", None), OSError):
                reason = (cause.strerror or "i/o timeout").lower()
                raise Failure(f"dial tcp {self.host}:{port}: connect: {reason}") from None
            raise _worded(error) from None
        schemata = "SELECT 1 FROM information_schema.SCHEMATA WHERE schema_name = %s"
        if not self._run(schemata, database):
            self._run(f"CREATE DATABASE IF NOT EXISTS `{database}`")
        self._run(f"USE `{database}`")
        self._run(
            "CREATE TABLE IF NOT EXISTS kine "
            "(name VARCHAR(630) CHARACTER SET ascii PRIMARY KEY, value MEDIUMBLOB)"
        )

    def _run(self, statement: str, *values: object) -> list[tuple[str, bytes]]:
        try:
            with self._connection.cursor() as cursor:
                cursor.execute(statement, values or None)
                return list(cursor.fetchall())
        except pymysql.MySQLError as error:
            raise _worded(error) from None

    def entries(self, prefix: str) -> dict[str, bytes]:
        return dict(self._run("SELECT name, value FROM kine WHERE name LIKE %s", f"{prefix}%"))

    def create(self, key: str, value: bytes) -> None:
        self._run("INSERT IGNORE INTO kine VALUES (%s, %s)", key, value)


def _worded(error: pymysql.MySQLError) -> Failure:
    state = {1044: " (42000)", 1045: " (28000)"}.get(error.args[0], "")
    return Failure(f"Error {error.args[0]}{state}: {error.args[-1]}")


def external(config: Config, endpoint: str) -> Datastore:
    scheme, _, address = endpoint.partition("://")
    if scheme == "mysql":
        database = MySql(address)
        # Dropping the database makes a new cluster, and two databases hold two.
        database.create("/lab/prefix", f"/{secrets.token_hex(8)}".encode())
        prefix = database.entries("/lab/prefix")["/lab/prefix"].decode()
        url = f"http://{database.host}:{KINE_PORT}"
        retry(etcd.Etcd(url).check_quorum, "Waiting for the lab's etcd beside the database")
        return Datastore(database, {"etcd-servers": url, "etcd-prefix": prefix})
    if scheme in ("http", "https"):
        files = {it: config.text(f"datastore-{it}") for it in ("cafile", "certfile", "keyfile")}
        tls = ssl.create_default_context(cafile=files["cafile"] or None)
        if files["certfile"]:
            tls.load_cert_chain(files["certfile"], files["keyfile"])
        flags: dict[str, object] = {f"etcd-{name}": path for name, path in files.items() if path}
        return Datastore(etcd.Etcd(endpoint.split(",")[0], tls), flags | {"etcd-servers": endpoint})
    raise Failure(f"the lab's stand-in for k3s has no driver for {scheme!r}, only MySQL and etcd")


def _sqlite_file(config: Config) -> Path:
    return config.data / "server/db/state.db"


def _start_beside_sqlite(config: Config) -> Child:
    flags = {
        "data-dir": f"{_sqlite_file(config)}-objects",
        "listen-client-urls": SQLITE_URL,
        "advertise-client-urls": SQLITE_URL,
        "listen-peer-urls": "http://127.0.0.1:2400",
        "logger": "zap",
        "log-level": "error",
    }
    child = Child(etcd.PROGRAM, with_extra(flags, []), lambda it: fatal(f"kine: {it.cause()}"))
    retry(etcd.Etcd(SQLITE_URL).check_quorum, "Waiting for the datastore", pause=0.1)
    return child


def sqlite(config: Config) -> Datastore:
    _sqlite_file(config).parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(_sqlite_file(config))) as database:
        database.execute("CREATE TABLE IF NOT EXISTS kine (name TEXT, value BLOB)")
    _start_beside_sqlite(config)
    return Datastore(etcd.Etcd(SQLITE_URL), {"etcd-servers": SQLITE_URL})


def migrate_from_sqlite(config: Config, target: etcd.Etcd) -> None:
    if not _sqlite_file(config).exists():
        return
    log("info", "Migrating content from sqlite to etcd")
    source = _start_beside_sqlite(config)
    for key, value in etcd.Etcd(SQLITE_URL).entries("/registry/").items():
        target.create(key, value)
    source.stop()
    _sqlite_file(config).rename(f"{_sqlite_file(config)}.migrated")
