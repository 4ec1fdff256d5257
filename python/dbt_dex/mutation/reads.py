"""How a part of a model's text is tied to the columns of its inputs and of its result."""

from collections import defaultdict

from sqlglot import exp

from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root, outputs

_KEEPING = (exp.Paren, exp.Cast, exp.Coalesce, exp.Round)


class Reads:
    """A node is of the model's `text` as it was parsed. Names are in lower case."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound, query, origins = bound, bound.query, bound.origins
        values = {name.lower(): outputs(query, name) for name in query.named_selects}
        self.copies = {n: [r for v in vs for r in origins.copies(v)] for n, vs in values.items()}
        """For each column of the result, the inputs' columns whose values it takes."""
        self.roots = {n: {r for v in vs for r in origins.roots(v)} for n, vs in values.items()}
        """And those that it is computed from."""
        self._given = {name.lower() for columns in bound.columns.values() for name in columns}
        self._columns: dict[object, list[exp.Column]] = defaultdict(list)
        for column in query.find_all(exp.Column):
            self._columns[column.this.meta.get("start")].append(column)
        self._shown: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, value in ((name, value) for name, each in values.items() for value in each):
            for node in origins.walk(value, lambda n: [n.this] if isinstance(n, _KEEPING) else []):
                if isinstance(node.parent, exp.Alias):
                    self._shown[_item(node.parent)].append(name)

    def _bound(self, node: exp.Expr) -> list[exp.Column]:
        if node.root() is self.bound.query:
            return list(node.find_all(exp.Column))
        starts = {each.this.meta.get("start") for each in node.find_all(exp.Column)} - {None}
        return [column for start in starts for column in self._columns[start]]

    def read(self, node: exp.Expr) -> set[Root]:
        """The inputs' columns that it is computed from."""
        return {root for column in self._bound(node) for root in self.bound.origins.roots(column)}

    def shows(self, node: exp.Expr) -> list[str]:
        """The columns of the result that hold the value of its item in a select list."""
        alias = node.find_ancestor(exp.Alias, exp.Select)
        return (
            list(dict.fromkeys(self._shown[_item(alias)])) if isinstance(alias, exp.Alias) else []
        )

    def name(self, column: exp.Column) -> str | None:
        """What the reader of a test knows it as. None if it lives only inside the model."""
        if (name := column.name.lower()) in self._given or name in self.roots:
            return name
        value = self.definition(column)
        if value and (root := self.bound.origins.only_root(value)):
            return root[1].lower()
        if value and isinstance(value, exp.Cast) and value.this == exp.null():
            return name  # it stands for a column that this parent lacks
        return next(iter(self.shows(value)), None) if value else None

    def definition(self, column: exp.Column) -> exp.Expr | None:
        """The one expression behind it, in the bound query."""
        found = [n for each in self._bound(column)[:1] for n in self.bound.origins.renamed(each)]
        return found[0] if len(found) == 1 else None

    def only_parent(self, conditions: list[exp.Expr]) -> str | None:
        """The parent that they are about, if the model has others too."""
        slots = {slot for each in conditions for slot, _ in self.read(each)}
        nodes = self.bound.parents.get(slots.pop()) if len(slots) == 1 else None
        return nodes[0].name if nodes and len(self.bound.parents) > 1 else None

    def parent(self, join: exp.Join) -> str | None:
        """The one parent whose rows a join brings in."""
        on = join.args.get("on")
        own = [c for c in on.find_all(exp.Column) if c.table == join.alias_or_name] if on else []
        slots = {slot for column in own for slot, _ in self.read(column)} or {join.this.name}
        others = (c for c in on.find_all(exp.Column) if c not in own) if on else ()
        slots -= {slot for column in others for slot, _ in self.read(column)}
        nodes = self.bound.parents.get(slots.pop().lower()) if len(slots) == 1 else None
        return nodes[0].name if nodes else None


def _item(alias: exp.Alias) -> tuple[str, str]:
    cte = alias.find_ancestor(exp.CTE)
    return cte.alias.lower() if cte else "", alias.alias.lower()
