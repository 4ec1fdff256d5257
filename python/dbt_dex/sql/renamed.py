"""Let SQL that reads a stand-in go on qualifying columns by the name of the original table."""

from collections.abc import Mapping

from sqlglot import exp

from dbt_dex.sql.parse import NotUnderstood, shared_tree


def keeping_names(sql: str, originals: Mapping[str, str], dialect: str | None) -> str:
    """`originals` maps a stand-in's lower-case table name to the relation that it stands for.

    Only aliases and qualifiers change. The rest stays the author's text.
    """
    try:
        query = shared_tree(sql, dialect)
    except NotUnderstood:
        return sql
    unaliased = [table for table in query.find_all(exp.Table) if not table.alias]
    columns = list(query.find_all(exp.Column))
    edits: list[tuple[int, int, str]] = []
    for stand_in, relation in originals.items():
        original = exp.to_table(relation, dialect=dialect)
        name, alias = original.name.lower(), original.this.sql(dialect)
        tables = [t for t in unaliased if t.name.lower() == stand_in]
        # With no qualifier, a column of the table's name may be its whole row.
        if not tables or not any((c.table or c.name).lower() == name for c in columns):
            continue
        ends = (table.this.meta["end"] + 1 for table in tables)
        edits += [(end, end, f" as {alias}") for end in ends]
        for column in columns:
            qualifier = column.db.lower(), column.table.lower()
            if qualifier[1] == stand_in or qualifier == (original.db.lower(), name):
                start, end = column.parts[0].meta["start"], column.args["table"].meta["end"]
                edits.append((start, end + 1, alias))
    for start, end, text in sorted(edits, reverse=True):
        sql = sql[:start] + text + sql[end:]
    return sql
