"""As much of BigQuery's REST API as dbt-dex calls, on loopback. DuckDB answers the queries.

It proves the protocol and the accounting, and nothing about BigQuery's SQL.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import sqlglot
from sqlglot import exp

MIB = 2**20
TYPES = {"BIGINT": "INTEGER", "INTEGER": "INTEGER", "HUGEINT": "INTEGER", "BOOLEAN": "BOOLEAN"}
CATALOG = """select schema_name, table_name, 'table', estimated_size, 1, column_name, data_type
    from duckdb_columns() left join duckdb_tables() using (database_name, schema_name, table_name)
    where database_name = 'wh' and schema_name = '{}' order by table_name, column_index"""


class FakeBigQuery(ThreadingHTTPServer):
    def __init__(self, setup, path=":memory:"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.database = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.database.execute(f"attach '{path}' as wh; use wh")
        self.database.execute(f"create macro farm_fingerprint(x) as hash(x); {setup}")
        self.results = {}
        self.reset()

    def reset(self):
        self.jobs = []
        self.sizes = {}
        """Bytes by table name. Any other table has 1 MiB."""
        self.external = set()
        """Tables that a dry run takes for empty."""
        self.slow = None
        """A job with this in its SQL runs until it is cancelled."""
        self.cancelled = threading.Event()

    @property
    def billed(self):
        return sum(int(job["statistics"]["query"].get("totalBytesBilled", 0)) for job in self.jobs)

    def insert(self, job):
        config = job["configuration"]
        sql, dry = config["query"]["query"], config.get("dryRun")
        tree = sqlglot.parse_one(sql, dialect="bigquery")
        read = {t.name for t in tree.find_all(exp.Table) if t.db and t.find_ancestor(exp.Select)}
        read = {"catalog"} if "INFORMATION_SCHEMA" in sql else read
        sizes = [self.sizes.get(name, MIB) for name in (read - self.external if dry else read)]
        tables = [{"projectId": "wh", "datasetId": "main", "tableId": name} for name in read]
        statistics = {"totalBytesProcessed": str(sum(sizes)), "referencedTables": tables}
        job |= {"status": {"state": "DONE"}, "statistics": {"query": statistics}}
        job["jobReference"]["location"] = "US"
        self.jobs.append(job)
        if dry:
            return job
        bill = max(sum(sizes), 10 * MIB * len(sizes))
        if bill > int(config["query"].get("maximumBytesBilled", bill)):
            return _failed(job, "bytesBilledLimitExceeded", "Query exceeded limit for bytes billed")
        if self.slow and self.slow in sql:
            return job.update(status={"state": "RUNNING"}) or job
        try:
            self.results[job["jobReference"]["jobId"]] = self._execute(tree, "catalog" in read)
        except duckdb.Error as error:
            return _failed(job, "invalidQuery", str(error))
        statistics["totalBytesBilled"] = str(bill)
        return job

    def _execute(self, tree, is_catalog):
        tree.set("properties", None)
        cursor = self.database.cursor().execute("use wh")
        dataset = is_catalog and re.search(r"`wh`\.`(\w+)", tree.sql("bigquery"))[1]
        cursor.execute(CATALOG.format(dataset) if dataset else _for_duckdb(tree))
        rows = [{"f": [{"v": _cell(value)} for value in row]} for row in cursor.fetchall()]
        fields = [_field(name, kind) for name, kind, *_ in cursor.description]
        return {"schema": {"fields": fields}, "rows": rows, "totalRows": str(len(rows))}

    def answer(self, path, body):
        match path.partition("?")[0].split("/")[5:]:
            case ["jobs"]:
                return self.insert(body)
            case ["jobs", key]:
                return self._job(key)
            case ["jobs", key, "cancel"]:
                self.cancelled.set()
                return {"job": _failed(self._job(key), "stopped", "Job execution was cancelled")}
            case ["queries", key]:
                if self._job(key)["status"]["state"] == "RUNNING":
                    self.cancelled.wait(0.2)
                done = self._job(key)["status"]["state"] == "DONE"
                reference = self._job(key)["jobReference"]
                return {"jobReference": reference, "jobComplete": done, **self.results.get(key, {})}
            case ["datasets"]:
                names = [{"projectId": "wh", "datasetId": name} for name in self.datasets()]
                return {"datasets": [{"datasetReference": name} for name in names]}
            case ["datasets", _, "tables"]:
                return {"tables": []}

    def datasets(self):
        listing = "select schema_name from duckdb_schemas() where database_name = 'wh'"
        return [name for (name,) in self.database.cursor().execute(listing).fetchall()]

    def _job(self, key):
        return next(job for job in self.jobs if job["jobReference"]["jobId"] == key)


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(self.path, json.loads(body or "{}"))
        text = json.dumps(answer or {"error": {"message": f"No such path: {self.path}"}}).encode()
        self.send_response(200 if answer else 404)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = respond

    def log_message(self, *args):
        pass


def _for_duckdb(tree):
    for number, array in enumerate(tree.find_all(exp.Unnest)):
        if alias := array.args.get("alias"):
            alias.set("this", exp.to_identifier(f"array_{number}"))
    return tree.sql("duckdb")


def _failed(job, reason, message):
    job["status"] = {"state": "DONE", "errorResult": {"reason": reason, "message": message}}
    return job


def _field(name, kind):
    if kind.id == "struct":
        return {"name": name, "type": "RECORD", "fields": [_field(*each) for each in kind.children]}
    return {"name": name, "type": TYPES.get(str(kind), "STRING")}


def _cell(value):
    return value if value is None or isinstance(value, str) else str(value).lower()
