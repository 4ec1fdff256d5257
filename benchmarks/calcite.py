"""How many of Calcite's rewrites `prove_equal` proves, and whether rows refute any that it does.

    python benchmarks/calcite.py calcite2.jsonlines

The file is `benchmarks/calcite/calcite2.jsonlines` of the repository VeriEQL/VeriEQL.
"""

import json
import random
import statistics
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import duckdb
import sqlglot
from sqlglot import exp

from dbt_dex.semantics.equivalence import Proof, Table, prove_equal
from dbt_dex.semantics.facts import Facts, ForeignKey, because
from dbt_dex.sql.parse import NotUnderstood
from dbt_dex.sql.spelling import named, plain_joins

DATABASES = 24
NUMBERS = [0, 1, 2, 3, 5, 7, 8, 10, 11, 20, 30, 100, 200, 1000, 5000]
VALUES: dict[str, list[object]] = {
    "int": [*NUMBERS],
    "varchar": ["", "A", "a", "foo", "abc", "Charlie", "Bill", "Manager", "SALES", "Clerk"],
    "date": ["2014-01-01", "2014-04-15", "2015-06-30", "2020-12-11"],
    "boolean": [True, False],
}


def read_tables(line: str) -> dict[str, Table]:
    """Every pair has the same schema."""
    record = json.loads(line.lower())
    facts = dict.fromkeys(record["schema"], Facts())
    for constraint in record["constraint"]:
        [(kind, given)] = constraint.items()
        places = [each["value"].split("__") for each in ([given] if "value" in given else given)]
        (table, column), why = places[0], because("test", f"{kind} {places}")
        if kind == "foreign":
            key = ForeignKey([column], places[1][0], [places[1][1]], why)
            facts[table] |= Facts(foreign_keys=(key,))
        else:
            facts[table] |= Facts(not_null={column: why})
            facts[table] |= Facts.of_keys([[column]] if kind == "primary" else [], why)
    return {name: Table(types, facts[name], name) for name, types in record["schema"].items()}


def database(tables: dict[str, Table], seed: int) -> duckdb.DuckDBPyConnection:
    """Random rows that meet the constraints. Few distinct values make joins and ties likely."""
    draw, connection = random.Random(seed), duckdb.connect(config={"threads": 1})
    pool = {
        kind: draw.sample(v, min(len(v), draw.choice([2, 4, 15]))) for kind, v in VALUES.items()
    }
    departments = draw.sample(pool["int"], draw.randint(1, len(pool["int"])))
    for name, table in tables.items():
        columns = ", ".join(f"{column} {kind}" for column, kind in table.types.items())
        connection.execute(f"create table {name} ({columns})")
        size = draw.choice([0, 1, 3, 6, 14]) if seed else 0
        keys = departments if name == "dept" else draw.sample(VALUES["int"], size)
        for key in keys:
            row = {column: draw.choice(pool[kind]) for column, kind in table.types.items()}
            row |= {each.columns[0]: draw.choice(departments) for each in table.facts.foreign_keys}
            row |= {column: key for [column] in table.facts.keys}
            row |= {c: None for c in row if c not in table.facts.not_null and draw.random() < 0.3}
            cells = ", ".join(exp.convert(cell).sql() for cell in row.values())
            connection.execute(f"insert into {name} values ({cells})")
    return connection


def bound(sql: str, tables: dict[str, Table], width: int) -> exp.Query:
    """With its columns named by position."""
    tree = sqlglot.parse_one(sql, "duckdb")
    for table in tree.find_all(exp.Table):
        table.set("db", exp.to_identifier("dex") if table.name.lower() in tables else None)
    query = plain_joins(tree.sql("duckdb"), "duckdb", lambda key: list(tables[key[4:]].types))
    for table in query.find_all(exp.Table):
        table.set("db", None)
    source, names = named(query, "pair"), [f"c{n}" for n in range(width)]
    source.args["alias"].set("columns", [exp.to_identifier(name) for name in names])
    return exp.select(*(exp.column(name, "pair") for name in names)).from_(source)


def differ(pair: list[str], connection: duckdb.DuckDBPyConnection) -> bool:
    with suppress(duckdb.Error):
        before, after = (Counter(connection.execute(sql).fetchall()) for sql in pair)
        return before != after
    return False


def main(path: Path) -> None:
    lines = path.read_text().splitlines()
    tables = read_tables(lines[0])
    databases = [database(tables, seed) for seed in range(DATABASES)]
    counts, seconds = Counter[str](), []
    for number, line in enumerate(lines, 1):
        pair = json.loads(line)["pair"]
        try:
            types = [[str(c[1]) for c in databases[0].execute(sql).description] for sql in pair]
        except duckdb.Error:
            counts["do not run on DuckDB"] += 1
            continue
        start = time.process_time()
        try:
            before, after = (bound(sql, tables, len(t)) for sql, t in zip(pair, types, strict=True))
            proof = prove_equal(before, after, tables, "duckdb")
        except (NotUnderstood, sqlglot.errors.SqlglotError) as error:
            proof = Proof(False, obstacle=str(error))
        seconds.append(time.process_time() - start)
        if any(differ(pair, each) for each in databases):
            kind = "rows differ"
        else:
            kind = "same rows" if types[0] == types[1] else "same rows, other types"
        outcome = f"{kind}: {'proven' if proof.is_proven else 'not proven'}"
        counts[outcome] += 1
        print(number, outcome, proof.obstacle or "", sep="\t", flush=True)
    print(*(f"{count}\t{outcome}" for outcome, count in sorted(counts.items())), sep="\n")
    print(f"median {statistics.median(seconds):.3f} s of CPU, longest {max(seconds):.1f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
