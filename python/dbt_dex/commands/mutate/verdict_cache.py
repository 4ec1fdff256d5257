"""Verdicts are kept with a hash of all that they rest on, and reused while it stays the same."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from hashlib import sha256
from typing import Any

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.commands.mutate import DOWNSTREAM, ENGINE, FRESH
from dbt_dex.commands.mutate.model import ModelUnderTest, data_tests, readers
from dbt_dex.commands.mutate.results import score
from dbt_dex.core.errors import CompileError, OverCap, QueryError
from dbt_dex.core.run import Run
from dbt_dex.core.store import Model, Store
from dbt_dex.core.version import __version__
from dbt_dex.measure.row_hashes import RowHashes
from dbt_dex.mutation.operators import OPERATORS
from dbt_dex.project.manifest import Node
from dbt_dex.project.relations import node_key
from dbt_dex.semantics.bound import GENERATORS
from dbt_dex.semantics.facts import cte_of
from dbt_dex.sql.clock import reads_clock
from dbt_dex.sql.parse import NotUnderstood, relation_key, shared_tree

SAVE_EVERY = 5
"""Seconds. A run that is killed loses no more."""
_ABOUT_THE_MODEL = ("tests", "excluded_tests", "engine", "not_compared", "caution")
_SUGGESTIONS = ("suggested_test", "suggested_data_test", "not_killed_because")


@dataclass
class VerdictCache:
    run: Run
    store: Store
    knowledge: Knowledge

    def __post_init__(self) -> None:
        self._project, self._warehouse = self.knowledge.project, self.knowledge.reading.warehouse
        # A damaged file should stop the run now, not at its end.
        self._stored = self.store.models("mutate", self._project.nodes)
        self._rows = cache(self._digest_of_rows)
        self._lock, self._saved_at = threading.Lock(), time.monotonic()
        self._unsaved: dict[ModelUnderTest, None] = {}

    def identify(self, subjects: list[ModelUnderTest]) -> None:
        def work(subject: ModelUnderTest) -> None:
            with suppress(CompileError, QueryError, OverCap, KeyError):
                subject.state["key"] = self._key(subject)

        if self.knowledge.reading.sql.has("hash64") and self.knowledge.built:
            self._warehouse.each(work, [each for each in subjects if each.texts])

    def _key(self, subject: ModelUnderTest) -> str | None:
        project, node, dialect = self._project, subject.node, self._warehouse.dialect
        models = [node.id, *(readers(project, node) if self.run[DOWNSTREAM] else [])]
        run = [project.nodes[key] for key in [*models, *data_tests(project, models)]]
        texts = [*subject.texts, *(self.knowledge.compiler.compile(each.id) for each in run[1:])]
        if any(map(self._reads_unwatched, run[1:], texts[len(subject.texts) :])):
            return None
        units = [each.raw for each in project.children[node.id] if each.kind == "unit_test"]
        read = {each.id: each for one in run for each in self._stored_parents(one)}
        parts = [
            [__version__, [each.name for each in OPERATORS], self.run[ENGINE], subject.source],
            [
                self.run.settings["mutant_timeout"],
                texts,
                [[each.id, each.config, each.columns] for each in run],
            ],
            [[each.get(k) for k in ("name", "given", "expect", "overrides")] for each in units],
            self._macros if any(each.get("overrides") for each in units) else None,
            [self._rows(read[key]) for key in sorted(read.keys() - {node.id})],
            # A proof of equivalence rests on the SQL and the tests upstream.
            [
                [each.raw_code, [[t.id, t.config] for t in self.knowledge.tests(each)]]
                for each in project.ancestors(node)
            ],
            date.today() if any(reads_clock(text, dialect) for text in texts) else None,
        ]
        return sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]

    @cached_property
    def _macros(self) -> list[str]:
        macros = self.knowledge.with_macros.manifest["macros"]
        return sorted(each["macro_sql"] for each in macros.values())

    def _stored_parents(self, node: Node) -> list[Node]:
        found = self._project.parents_through_ephemeral(node)
        return [each for each in found if each.materialized != "ephemeral"]

    def _digest_of_rows(self, node: Node) -> object:
        columns = self.knowledge.built[node.id]
        reading = self.knowledge.reading
        families = {name: reading.family(kind) for name, kind in columns.items()}
        rows = RowHashes(reading.sql, families).of(node.relation_name)
        total = "select count(*) as n, sum(mod(h, 1000000007)) as total from (\n{}\n) dex_rows"
        with self._warehouse.unlogged():  # a pivot names its columns after values
            return columns, self._warehouse.query(total.replace("{}", rows))

    def _earlier(self, subject: ModelUnderTest) -> Model | None:
        old, key = self._stored.get(subject.node.id, {}), subject.state.get("key")
        return (
            old if key and old.get("state", {}).get("key") == key and not self.run[FRESH] else None
        )

    def recall_whole(self, subject: ModelUnderTest, suggested: str | None) -> bool:
        """`suggested` stands for the files that the search for tests has to have left."""
        old = self._earlier(subject)
        if not old or old["left_out"] or not old["state"].get("finished"):
            return False
        if suggested and old["state"].get("suggested") != suggested:
            return False
        subject.record = {key: value for key, value in old.items() if key != "state"}
        subject.state, subject.recalled = old["state"], len(old["mutants"]) + len(old["equivalent"])
        if not suggested:
            subject.record.pop("suggested_data_tests", None)
            subject.record["mutants"] = list(map(_verdict, old["mutants"]))
        subject.is_whole = True
        return True

    def recall(self, subject: ModelUnderTest) -> None:
        if not (old := self._earlier(subject)):
            return
        known = {each["id"]: each for each in [*old["mutants"], *old["equivalent"]]}
        for mutant in (each for each in subject.mutants if each.id in known):
            mutant.record |= _verdict(known[mutant.id])
            subject.recalled += 1
        subject.record |= {name: old[name] for name in _ABOUT_THE_MODEL}

    def keep(self, *subjects: ModelUnderTest, now: bool = False) -> None:
        with self._lock:
            self._unsaved |= dict.fromkeys(subjects)
            if now or time.monotonic() - self._saved_at > SAVE_EVERY:
                models = [self._entry(each) for each in self._unsaved if not each.is_whole]
                measured = [
                    m for m in models if m["mutants"] or m["equivalent"] or not m["left_out"]
                ]
                order = [key for each in self._unsaved for key in each.ids]
                self.store.update(
                    "mutate", self._project.nodes, measured, lambda a, b: _merged(a, b, order)
                )
                self._unsaved, self._saved_at = {}, time.monotonic()

    def _reads_unwatched(self, node: Node, sql: str) -> bool:
        with suppress(NotUnderstood):
            return self._names_strangers(node, shared_tree(sql, self._warehouse.dialect))
        return True

    def _names_strangers(self, node: Node, query: exp.Query) -> bool:
        """Nothing tells when a file changes, or a table that is named without `ref`."""
        known = {node_key(each) for each in self._project.ancestors(node)}
        named = (t for t in query.find_all(exp.Table) if not isinstance(t.this, GENERATORS))
        return any(not cte_of(t) and (not t.name or relation_key(t) not in known) for t in named)

    def _entry(self, subject: ModelUnderTest) -> Model:
        is_open = subject.variants and self._names_strangers(subject.node, subject.full.query)
        state = subject.state | ({"key": None} if is_open else {})
        return json.loads(json.dumps(subject.result() | {"state": state}))  # type: ignore[no-any-return]


def _verdict(mutant: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mutant.items() if key not in _SUGGESTIONS}


def _merged(old: Model, new: Model, order: list[str]) -> Model:
    """A part of a model's result, with the stored verdicts on the mutants that it left out."""
    keys = [each.get("state", {}).get("key") for each in (old, new)]
    if not new["left_out"] or old.get("basis") != new["basis"] or len({*keys} - {None}) > 1:
        return new
    lists = [each.get(name, []) for each in (old, new) for name in ("mutants", "equivalent")]
    known = {mutant["id"]: mutant for mutants in lists for mutant in mutants}
    everything = [known[key] for key in order if key in known]
    if not (kept := len(everything) - len(new["mutants"]) - len(new["equivalent"])):
        return new
    mutants = [each for each in everything if not each.get("equivalent_because")]
    return new | {
        "mutants": mutants,
        "equivalent": [each for each in everything if each.get("equivalent_because")],
        "score": score(mutants),
        "left_out": new["left_out"] - kept,
        "measured_at": old.get("measured_at", new["measured_at"]),
        "state": {"key": keys[0] and keys[1]},
    }
