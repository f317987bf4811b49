"""Postgres as it is run in production, on loopback: with TLS and a password, and perhaps behind PgBouncer."""

import os
import pwd
import random
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import psycopg
from psycopg import sql

from ordfit.local import postgres
from ordfit.local.processes import Child, Command
from tests.support.waiting import eventually

PASSWORD = "open/sesame@1"
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")

_HBA = "local all all trust\nlocal replication all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
# Apart from addresses, passwords and certificates, everything is at its default, and so in session mode.
_PGBOUNCER = """
[databases]
* = host=localhost port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
client_tls_sslmode = require
client_tls_cert_file = server.crt
client_tls_key_file = server.key
server_tls_sslmode = verify-full
server_tls_ca_file = root.crt
"""
_NO_SPACE = """
    CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device'; END $$;
    CREATE TRIGGER no_space BEFORE INSERT ON parts EXECUTE FUNCTION no_space();
"""


def free_port():
    """Below the range for outgoing connections, one of which could else take it while its server is down."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port


class NetworkedPostgres:
    """`sockets` is a directory that Postgres can enter. Call `set_password` after the first start."""

    def __init__(self, programs, directory, sockets):
        self.programs, self.port, self.files = programs, free_port(), sockets / "files"
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None  # as the embedded server does
        self.files.mkdir()
        self.files.chmod(0o755)
        (self.files / "pg_hba.conf").write_text(_HBA)
        self.new_certificate("server")
        self.root_certificate = Path(shutil.copy(self.files / "server.crt", self.files / "root.crt"))
        self.root_certificate.chmod(0o644)
        self._settings = postgres.SETTINGS | {
            "listen_addresses": "127.0.0.1",
            "port": str(self.port),
            "hba_file": self.files / "pg_hba.conf",
            "ssl": "on",
            "ssl_cert_file": self.files / "server.crt",
            "ssl_key_file": self.files / "server.key",
        }
        self.server = postgres.Postgres(programs, directory, sockets / "postgres", self._settings)

    def url(self, port=None, password=PASSWORD, host="localhost", database="postgres"):
        address = f"{host}:{port or self.port}/{database}?hostaddr=127.0.0.1"
        tls = f"sslmode=verify-full&sslrootcert={self.root_certificate}"
        return f"postgresql://{postgres.ROLE}:{quote(password, safe='')}@{address}&{tls}"

    def query(self, statement, *values, server=None):
        """As the administrator, whom no fault locks out."""
        url = (server or self.server).url
        with psycopg.connect(url, autocommit=True, options="-c default_transaction_read_only=off") as admin:
            cursor = admin.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def set_password(self, password=PASSWORD):
        self.query(sql.SQL("ALTER ROLE CURRENT_USER PASSWORD {}").format(password))

    def new_certificate(self, name):
        """A self-signed one for localhost, as `name`.crt and `name`.key."""
        key, certificate = self.files / f"{name}.key", self.files / f"{name}.crt"
        command = [self.programs / "openssl", "req", "-x509", "-noenc", "-subj", "/CN=localhost"]
        command += [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-keyout",
            key,
            "-out",
            certificate,
        ]
        subprocess.run(command, check=True, capture_output=True)
        if self._user:
            os.chown(key, self._user.pw_uid, self._user.pw_gid)

    def drop_clients(self):
        self.query("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE client_port > 0")

    @contextmanager
    def read_only_sessions(self):
        """Every client reconnects, and a session that starts meanwhile stays read-only afterwards."""
        self.query("ALTER DATABASE postgres SET default_transaction_read_only = on")
        try:
            self.drop_clients()
            yield
        finally:
            self.query("ALTER DATABASE postgres RESET default_transaction_read_only")

    @contextmanager
    def another_password(self):
        self.set_password("another")
        try:
            self.drop_clients()
            yield
        finally:
            self.set_password()

    @contextmanager
    def untrusted_certificate(self):
        def exchange():
            for suffix in (".crt", ".key"):
                used, spare, aside = (self.files / f"{name}{suffix}" for name in ("server", "spare", "aside"))
                used.rename(aside), spare.rename(used), aside.rename(spare)
            loaded = self.query("SELECT pg_conf_load_time()")
            self.query("SELECT pg_reload_conf()")
            eventually(lambda: self.query("SELECT pg_conf_load_time()") != loaded)

        self.new_certificate("spare")
        exchange()
        try:
            self.drop_clients()
            yield
        finally:
            exchange()

    @contextmanager
    def standby(self, directory):
        """A second server, which streams from this one."""
        settings = self._settings | {"port": str(free_port())}
        standby = postgres.Postgres(self.programs, directory, self.files.with_name("standby"), settings)
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        copy = [self.programs / "pg_basebackup", *options, "-d", self.server.url, "-D", standby.cluster]
        subprocess.run(copy, check=True)
        child = standby.start()
        try:
            eventually(standby.ready)
            yield standby
        finally:
            child.stop()

    def pgbouncer(self, port, log):
        """Start a PgBouncer before this server, with TLS on both sides."""
        (self.files / "pgbouncer.ini").write_text(_PGBOUNCER.format(port=port, server_port=self.port))
        (self.files / "users.txt").write_text(f'"{postgres.ROLE}" "{PASSWORD}"\n')
        return Child(Command("PgBouncer", [PGBOUNCER, "pgbouncer.ini"], {}, self.files, self._user, log=log))


@contextmanager
def full_disk(url):
    """Storing a job's input or result raises what a full disk does. Small updates still find room."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(_NO_SPACE)
        try:
            yield
        finally:
            connection.execute("DROP FUNCTION no_space CASCADE")


def accepts(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True
