"""ClickHouse's HTTP interface in front of an old engine, since the engines in old chDB wheels cannot listen.

Run as a script, with that wheel first on the path. The engine has one session, so requests take turns, and `readonly`,
which could not be taken back, is not passed on.
"""

import os
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb import _chdb

NOT_SETTINGS = {"query", "query_id", "database", "wait_end_of_query", "client_protocol_version", "readonly"}
ENGINE = _chdb.connect(os.path.abspath("data"))
TURN = threading.Lock()


def run(sql, format_="TabSeparated"):
    return ENGINE.query(sql, format_).bytes()


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def answer(options, body):
    if insert := re.match(rb"(INSERT INTO [^\n]*) FORMAT (\w+)\n", body):
        Path("input").write_bytes(body[insert.end() :])
        body = insert[1] + b" FROM INFILE 'input' FORMAT " + insert[2]
    # Unlike a server, the engine of 25.8 waits for ever for a dropped table's files to go.
    sql = re.sub(r"(DROP TABLE .*) SYNC", r"\1", options.get("query") or body.decode())
    settings = {name: value for name, value in options.items() if name not in NOT_SETTINGS}
    run(f"USE `{options.get('database', 'default')}`")
    try:
        for name, value in settings.items():
            run(f"SET {name} = {quoted(value)}")
        sql, format_ = re.fullmatch(r"(.*?)(?:\n FORMAT (\w+))?", sql, re.DOTALL).groups("TabSeparated")
        return run(sql, format_)
    finally:
        for name in settings:
            if not name.startswith("param_"):
                run(f"SET {name} = DEFAULT")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, b"Ok.\n")

    def do_POST(self):
        options = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            with TURN:
                self.reply(200, answer(options, body))
        except RuntimeError as error:
            self.reply(500, str(error).encode())

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
