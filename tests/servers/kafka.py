"""Apache Kafka from its Maven artifacts: one node that is both broker and controller (KRaft)."""

import base64
import secrets
import shutil
import uuid
from pathlib import Path

from .cache import cached, require, run
from .process import HOST, Server, free_port

VERSION = "4.4.0"
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
# A small heap and only the quick compiler: a test's broker lives for seconds, beside other servers.
_JVM = ["-Xms64m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
_LOGGING = """
appender.out.type = Console
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d %p %c{1} %m%n
rootLogger.level = WARN
rootLogger.appenderRef.out.ref = out
logger.started.name = kafka.server.KafkaRaftServer
logger.started.level = INFO
"""
_STARTED = b"Kafka Server started"


def fetch_kafka():
    """The folder of the broker's jars."""
    require("java", "Kafka")

    def download(folder):
        maven = require("mvn", "Fetching Kafka")
        shutil.copy(Path(__file__).with_name("kafka-pom.xml"), folder / "pom.xml")
        options = [f"-Dkafka.version={VERSION}", "-DincludeScope=runtime", "-DoutputDirectory=libs"]
        run([maven, "--batch-mode", "--quiet", *options, _COPY_JARS], folder)

    return cached(f"kafka-{VERSION}", download) / "libs"


class Kafka(Server):
    """`bootstrap` is a plain listener. With `secure=True`, `secure_bootstrap` is a second, with TLS and SASL/SCRAM.

    `properties` holds the broker's settings, and may be changed before a start.
    """

    def __init__(self, folder, secure=False, properties=None):
        super().__init__(folder)
        self.bootstrap = f"{HOST}:{free_port()}"
        self.secure_bootstrap = self.secure_options = None
        controller = f"{HOST}:{free_port()}"
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL",
            "listeners": f"CONTROLLER://{controller},PLAINTEXT://{self.bootstrap}",
            "advertised.listeners": f"PLAINTEXT://{self.bootstrap}",
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 8 * 2**20,
            # As in most clusters in production, so that the tests show that we create our topic ourselves.
            "auto.create.topics.enable": "false",
        }
        self._format_options = []
        self._log_offset = 0
        if secure:
            self._add_secure_listener()
        self.properties |= properties or {}

    def _add_secure_listener(self):
        keytool = require("keytool", "Kafka with TLS")
        user, password = "lifecycle", f"pw-{secrets.token_hex(8)}"
        keystore, certificate = self.folder / "broker.p12", self.folder / "broker.pem"
        keystore.unlink(missing_ok=True)
        key = ["-keystore", keystore, "-storepass", password, "-alias", "broker"]
        names = ["-dname", "CN=localhost", "-ext", f"san=ip:{HOST},dns:localhost"]
        run([keytool, "-genkeypair", *key, "-keyalg", "EC", *names], self.folder)
        run([keytool, "-exportcert", *key, "-rfc", "-file", certificate], self.folder)

        self.secure_bootstrap = f"{HOST}:{free_port()}"
        self.secure_options = {
            "security_protocol": "SASL_SSL",
            "ssl_cafile": str(certificate),
            "sasl_mechanism": "SCRAM-SHA-512",
            "sasl_plain_username": user,
            "sasl_plain_password": password,
        }
        self._format_options = ["--add-scram", f"SCRAM-SHA-512=[name={user},password={password}]"]
        for name in ("listeners", "advertised.listeners"):
            self.properties[name] += f",SASL_SSL://{self.secure_bootstrap}"
        self.properties |= {
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": keystore,
            "ssl.keystore.password": password,
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
        }

    def java(self, *arguments):
        """The command line that runs one of Kafka's classes."""
        (self.folder / "log4j2.properties").write_text(_LOGGING)
        return ["java", *_JVM, "-Dlog4j2.configurationFile=log4j2.properties", "-cp", f"{fetch_kafka()}/*", *arguments]

    def command(self):
        (self.folder / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in self.properties.items()))
        if not Path(self.properties["log.dirs"], "meta.properties").exists():
            cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            options = [f"--cluster-id={cluster_id}", "--config=server.properties", *self._format_options]
            run(self.java("kafka.tools.StorageTool", "format", *options), self.folder)
        self._log_offset = self.log.stat().st_size if self.log.exists() else 0
        return self.java("kafka.Kafka", "server.properties")

    def ready(self):
        return _STARTED in self.log.read_bytes()[self._log_offset :]
