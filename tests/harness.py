"""Throwaway dbt projects on real engines, driven in process."""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import duckdb
import psycopg2
import psycopg2.extras
import yaml
from click.testing import CliRunner
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.cli.main import dbtRunner

from dbt_dex import cli

REPO = Path(__file__).parents[1]
AWKWARD = (REPO / "tests" / "awkward.sql").read_text()
POSTGRES_TYPES = {"DOUBLE": "double precision", "HUGEINT": "numeric(38,0)", "BLOB": "bytea"}


@dataclass
class Outcome:
    code: int
    out: str
    err: str = ""

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def data(self):
        return self.json["data"]

    @property
    def objects(self):
        return {obj["name"]: obj for obj in self.data["objects"]}

    @property
    def notes(self):
        return "\n".join(self.json["notes"])

    def findings(self, rule):
        return [finding for finding in self.json["findings"] if finding["rule"] == rule]


def columns(obj):
    return {column["name"]: column for column in obj["columns"]}


class Project:
    def __init__(self, root, engine="duckdb", files=None, name="sample", package=True):
        self.root, self.engine = root, engine
        self.database = f"db_{uuid.uuid4().hex[:8]}" if engine == "postgres" else "wh"
        self.output = {"type": engine, "schema": "main", "threads": 2}
        if engine == "postgres":
            self.output |= {"host": "127.0.0.1", "port": int(os.environ["DEX_PG_PORT"])}
            self.output |= {"user": "dex", "password": "", "dbname": self.database}
            with contextlib.closing(self._postgres("dex")) as connection:
                connection.cursor().execute(f"create database {self.database}")
            self.sql("create schema main")
        else:
            self.output |= {"path": str(root / "wh.duckdb")}
            self.output |= {"settings": {"autoinstall_known_extensions": False}}
        self.name = name
        self.write({"dbt_project.yml": {"name": name, "profile": name}, **(files or {})})
        self.profile(dev=self.output)
        if package:
            self.write({"packages.yml": {"packages": [{"local": str(REPO)}]}})
            (root / "dbt_packages").mkdir(exist_ok=True)
            (root / "dbt_packages" / "dex").symlink_to(REPO)

    @classmethod
    def shop(cls, root, engine="duckdb"):
        """A built copy of the integration project."""
        made = ["target", "logs", "dbt_packages", ".dex", "*.duckdb*", "package-lock.yml"]
        shutil.copytree(
            REPO / "integration_tests",
            root,
            ignore=shutil.ignore_patterns(*made),
            dirs_exist_ok=True,
        )
        settings = (root / "dbt_project.yml").read_text()
        project = cls(root, engine, {"dbt_project.yml": settings}, name="shop")
        project.build()
        return project

    def profile(self, **outputs):
        self.write({"profiles.yml": {self.name: {"target": "dev", "outputs": outputs}}})

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))

    def _postgres(self, database):
        connection = psycopg2.connect(
            host="127.0.0.1", port=self.output["port"], user="dex", dbname=database
        )
        connection.autocommit = True
        return connection

    def sql(self, text):
        if self.engine == "duckdb":
            with duckdb.connect(self.output["path"]) as connection:
                return connection.execute(text).fetchall()
        with contextlib.closing(self._postgres(self.database)) as connection:
            cursor = connection.cursor()
            cursor.execute(f"set search_path = main; {text}")
            return cursor.fetchall() if cursor.description else []

    def load(self, duckdb_sql):
        """Create tables from DuckDB SQL. PostgreSQL gets copies, without the nested columns."""
        if self.engine == "duckdb":
            self.sql(duckdb_sql)
            return self
        source = duckdb.connect()
        source.execute(duckdb_sql)
        with contextlib.closing(self._postgres(self.database)) as connection:
            for (name,) in source.sql("select table_name from duckdb_tables()").fetchall():
                kept = {
                    quote(column): POSTGRES_TYPES.get(kind, kind)
                    for column, kind, *_ in source.sql(f"describe {quote(name)}").fetchall()
                    if not re.search(r"STRUCT|MAP|ENUM|\[", kind)
                }
                table, cursor = f"main.{quote(name)}", connection.cursor()
                cursor.execute(f"create table {table} ({', '.join(map(' '.join, kept.items()))})")
                texts = ", ".join(f"{column}::varchar" for column in kept)
                rows = source.sql(f"select {texts} from {table}").fetchall()
                psycopg2.extras.execute_values(cursor, f"insert into {table} values %s", rows)
        return self

    @property
    def flags(self):
        return ["--project-dir", str(self.root), "--profiles-dir", str(self.root)]

    def dbt(self, *args, python=True):
        out = io.StringIO()
        environment = mock.patch.dict(os.environ, {"DEX_NO_PLUGIN": "" if python else "1"})
        with environment, contextlib.redirect_stdout(out):
            self.last = dbtRunner().invoke([*args, *self.flags, "--no-use-colors"])
        DuckDBConnectionManager.close_all_connections()
        return Outcome(int(not self.last.success), out.getvalue(), str(self.last.exception or ""))

    def build(self, *args):
        outcome = self.dbt("build", *args)
        assert outcome.code == 0, outcome.out + outcome.err
        return self

    def operation(self, command, python=True, settings=None, **options):
        arguments = json.dumps({"format": "json", **options})
        variables = ["--vars", json.dumps({"dex": settings})] if settings else []
        words = ["run-operation", f"dex_{command}", "--args", arguments, "--quiet", *variables]
        return self.dbt(*words, python=python)

    def cli(self, command, *args, settings=None, format="json"):
        variables = ["--vars", json.dumps({"dex": settings})] if settings else []
        words = [command, *map(str, args), "--format", format, *self.flags, *variables]
        runner = CliRunner()
        runner.mix_stderr = False  # the default from click 8.2 on
        try:
            result = runner.invoke(cli.group(), words, catch_exceptions=False)
        finally:
            DuckDBConnectionManager.close_all_connections()
        return Outcome(result.exit_code, result.stdout, result.stderr)

    @contextlib.contextmanager
    def statements(self):
        """Collects the statements that dbt's debug log shows for the enclosed commands."""
        log = self.root / "logs" / "dbt.log"
        start, found = log.stat().st_size if log.exists() else 0, []
        yield found
        entries = re.split(r"(?m)^(?:\x1b\[0m)?\d\d:\d\d:\d\d\.", log.read_bytes()[start:].decode())
        matches = (re.search(r"(?s): On [\w.]+: (.*)", entry) for entry in entries)
        found += [match[1].strip() for match in matches if match and match[1].strip() != "Close"]

    def written(self):
        """All that dbt and dbt-dex have written in the project."""
        folders = [self.root / name for name in (".dex", "target", "logs")]
        return b"".join(p.read_bytes() for f in folders for p in f.rglob("*") if p.is_file())


def git(project, *words):
    author = ["-c", "user.name=dex", "-c", "user.email=dex@example.com", "-c", "commit.gpgsign=0"]
    subprocess.run(["git", *author, *words], cwd=project.root, check=True, capture_output=True)


def quote(name):
    return '"' + name.replace('"', '""') + '"'
