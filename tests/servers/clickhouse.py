"""A ClickHouse HTTP server: the engine inside chDB, told to listen."""

import hashlib
import os
import secrets
import sys
from pathlib import Path
from urllib.parse import quote

from .cache import cached, run
from .process import HOST, Server, answers, free_port

# ClickHouse's long-term releases, and the wheels that hold them.
OLD_ENGINES = {"25.8": "chdb==3.7.2", "26.3": "chdb-core==26.3.0"}

# chDB's public interface has no way to listen. The engine serves for as long as this query sleeps.
_SERVE = """
import os, chdb
chdb._chdb.query(
    "SYSTEM START LISTEN HTTP; SELECT sum(sleepEachRow(1)) FROM numbers(1000000) SETTINGS max_block_size = 1",
    "TabSeparated",
    path=os.path.abspath("data"),  # With a relative path, inserts that sync to disk fail.
)
"""
_CONFIG = """<clickhouse>
  <listen_host>{host}</listen_host>
  <http_port>{port}</http_port>
  <users_config>users.xml</users_config>
</clickhouse>
"""
# The engine runs its own query as `default`, which therefore can have no password.
_USERS = """<clickhouse>
  <profiles>
    <default/>
    <reader><readonly>1</readonly><session_timezone>Asia/Kathmandu</session_timezone></reader>
    <modest>
      <max_memory_usage>104857600</max_memory_usage>
      <constraints><max_memory_usage><max>104857600</max></max_memory_usage></constraints>
    </modest>
  </profiles>
  <quotas><default/></quotas>
  <users>
    <default><password/><networks><ip>{host}</ip></networks><profile>default</profile></default>
    <{user}>
      <password_sha256_hex>{digest}</password_sha256_hex>
      <networks><ip>{host}</ip></networks>
      <profile>default</profile>
    </{user}>
    <reader>
      <password_sha256_hex>{digest}</password_sha256_hex>
      <networks><ip>{host}</ip></networks>
      <profile>reader</profile>
    </reader>
    <modest>
      <password_sha256_hex>{digest}</password_sha256_hex>
      <networks><ip>{host}</ip></networks>
      <profile>modest</profile>
    </modest>
  </users>
</clickhouse>
"""


def fetch_engine(version):
    """The folder that holds the package chdb with an old engine."""

    def install(folder):
        options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--target=."]
        run([sys.executable, "-m", "pip", "install", *options, OLD_ENGINES[version]], folder, PIP_CONSTRAINT="")

    return cached(f"clickhouse-{version}-{sys.implementation.cache_tag}", install)


class ClickHouse(Server):
    """Two more users have `user`'s password: `reader` has `readonly = 1` and an odd time zone, `modest` 100 MiB."""

    def __init__(self, folder, user="lifecycle", password=None):
        super().__init__(folder)
        self.port = free_port()
        self.user = user
        self.password = password or f"pw-{secrets.token_hex(8)}"

    def url(self, database, user=None):
        """A value for LIFECYCLE_CLICKHOUSE. The database need not exist."""
        return f"http://{user or self.user}:{quote(self.password, safe='')}@{HOST}:{self.port}/{database}"

    def command(self):
        digest = hashlib.sha256(self.password.encode()).hexdigest()
        (self.folder / "config.xml").write_text(_CONFIG.format(host=HOST, port=self.port))
        (self.folder / "users.xml").write_text(_USERS.format(host=HOST, user=self.user, digest=digest))
        return [sys.executable, "-c", _SERVE]

    def ready(self):
        return answers(f"http://{HOST}:{self.port}/ping")


class OldClickHouse(ClickHouse):
    """One of OLD_ENGINES, behind the HTTP interface of old_engine.py. It checks no password."""

    def __init__(self, folder, version):
        super().__init__(folder)
        self.environment = os.environ | {"PYTHONPATH": str(fetch_engine(version))}

    def command(self):
        return [sys.executable, "-P", Path(__file__).with_name("old_engine.py"), HOST, str(self.port)]
