"""Column names that were made from cell values, as a pivot's are, and the masks that hide them.

`sum(...) as {{ customer }}_total` in a loop over a query's rows names a column after each
customer. The third column of such a table is shown as `?3`. In SQL that is shown or analysed, such
a name or literal becomes `?v1`.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

from dbt_dex.built.reading import Reading, Rows
from dbt_dex.core.errors import CompileError, OverCap, QueryError
from dbt_dex.core.memo import remembered
from dbt_dex.core.records import Masked, Object, real_name
from dbt_dex.core.run import Run
from dbt_dex.core.warehouse import Compiler
from dbt_dex.project.manifest import Node, Project
from dbt_dex.sql.leaves import WORD

PIVOT = re.compile(r"(?i)\b(pivot(_wider)?|crosstab)\b")
_STRING = re.compile(r"'[^'\n]*'")
_PIECE = re.compile(r"[^\W_]+")
_words = remembered(lambda text: frozenset(WORD.findall(text)))


def holding(texts: Iterable[str]) -> re.Pattern[str]:
    """Finds any of the texts, also as one part of a name such as `<text>_total`."""
    options = "|".join(map(re.escape, sorted(texts, key=lambda text: (-len(text), text))))
    return re.compile(rf"(?i)(?<![^\W_])(?:{options or '(?!)'})(?![^\W_])")


@remembered
def pieces(text: str) -> frozenset[str]:
    return frozenset(_PIECE.findall(text.lower()))


def is_spelled_in(name: str, sql: str) -> bool:
    """Whether each part of a name stands in the SQL, as those of a pivot with a fixed list do."""
    return pieces(name) <= pieces(sql)


class Vocabulary:
    """The names that people have given. A text between single quotes is a value, and gives none."""

    def __init__(self, projects: Iterable[Project], loaded: Iterable[str] = ()) -> None:
        texts = list(loaded)
        for node in (node for project in projects for node in project.nodes.values()):
            texts += [_STRING.sub(" ", node.raw_code), *node.columns, node.name]
            texts += [
                str(node.raw.get(key)) for key in ("database", "schema", "identifier", "alias")
            ]
        texts = [text.lower() for text in set(texts)]
        self._names = {text for text in texts if "\n" not in text}
        self._words = set[str]().union(*map(_words, texts))
        self._quoted = set(re.findall(r'["`]([^"`\n]+)["`]', "\n".join(texts)))

    def has(self, name: str) -> bool:
        name = name.lower()
        is_word = name in self._words and not name[0].isdigit()  # a number is no name
        return is_word or name in self._names or name in self._quoted


@dataclass
class ValueNames:
    """Judges the columns of built models, also of those built from SQL that has since changed."""

    run: Run
    project: Project
    compiler: Compiler
    reading: Reading
    judges: dict[object, "Judge"]

    def masked(self, objects: list[Object], keep: Iterable[tuple[str, str]] = ()) -> list[Object]:
        """Rename in place. `keep` are pairs of an object's id and a name that is known already."""
        judge, kept = self.judge(objects), set(keep)
        for obj in objects:
            hidden = judge.hidden(obj["node"] or "")
            for place, column in enumerate(obj["columns"], 1):
                if column["name"] in hidden and (obj["id"], column["name"]) not in kept:
                    column["name"] = Masked(f"?{place}", column["name"])
        return objects

    def judge(self, objects: list[Object]) -> "Judge":
        """One for all the parts of a run that list the same objects."""
        key = tuple((o["id"], *(c["name"] for c in o["columns"])) for o in objects)
        if key not in self.judges:
            self.judges[key] = Judge(self.project, self.compiler, self.reading, objects)
        return self.judges[key]


class Judge:
    """Tells which names of each built model nobody gave. It compiles only where one is in doubt."""

    def __init__(
        self, project: Project, compiler: Compiler, reading: Reading, objects: list[Object]
    ) -> None:
        self._project, self._compiler, self._reading = project, compiler, reading
        self._built = {
            key: [real_name(column["name"]) for column in obj["columns"]]
            for obj in objects
            for key in obj["nodes"]
        }
        self._made = {
            key: obj["node"]
            for obj in objects
            for key in obj["nodes"]
            if obj["node"] and obj["node"].startswith(("model.", "snapshot."))
        }
        """The node that builds each one's relation, which a source may name too."""
        self.hidden = cache(self._hidden)

    @cached_property
    def loaded(self) -> list[str]:
        """The columns of sources and seeds."""
        return [name for key in self._built.keys() - self._made.keys() for name in self._built[key]]

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary([self._project], self.loaded)

    def hidden_above(self, node: Node) -> frozenset[str]:
        """In the built relations that a node reads."""
        return frozenset().union(*map(self.hidden, self._stored_parents(node)))

    def _hidden(self, key: str) -> frozenset[str]:
        if key not in self._made:
            return frozenset()
        doubtful = [name for name in self._built[key] if not self._vocabulary.has(name)]
        found = (
            self._unexplained(self._project.nodes[self._made[key]], doubtful) if doubtful else []
        )
        self._reading.warehouse.withhold(found)
        return frozenset(found)

    def _unexplained(self, node: Node, names: list[str]) -> list[str]:
        try:
            sql, fetched = self._compiler.compile(node.id), self._compiler.fetched(node.id)
        except CompileError:
            return names
        parents = self._stored_parents(node)
        values = holding(fetched | self.hidden_above(node))
        inherited = {name.lower() for key in parents for name in self._built[key]}
        given = inherited | set(WORD.findall(sql.lower()))
        if node.kind == "snapshot":
            given |= {n.lower() for n in names if n.lower().startswith("dbt_")}
            given |= set(WORD.findall(str(node.config.get("snapshot_meta_column_names")).lower()))
        hidden = [name for name in names if values.search(name)]
        rest = [name for name in names if name not in hidden and name.lower() not in given]
        if PIVOT.search(sql) or node.language == "python":
            return hidden + [name for name in rest if not is_spelled_in(name, sql)]
        produced = self._produced(sql) if rest else set()
        return hidden + [name for name in rest if name.lower() not in produced]

    def _stored_parents(self, node: Node) -> list[str]:
        """Through ephemeral models and those outside the schemas that were listed."""
        found = self._project.graph.ancestors(node.id, through=lambda key: key not in self._built)
        return [key for key in found if key in self._built and self._made.get(key) != node.id]

    def _produced(self, sql: str) -> set[str]:
        """The names that today's SQL gives, which takes no scan."""
        with suppress(QueryError, OverCap):
            return {name.lower() for name in self._reading.types(Rows.of("dex_today", sql))}
        return set()
