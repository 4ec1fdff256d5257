import json
import random
import subprocess
import sys

import pytest

from dbt_dex.report.er_diagram import er_diagram
from harness import AWKWARD, Project
from parsers import assert_dbml, assert_mermaid, drawings

ODD_NAMES = [
    *["pk", "Fk", "uk顧客", "1st", "顧客", "größe", "ชื่อ", "😀", "º", "a.b", "a b", "a  b"],
    *["end", "style", "classDef", "erDiagram", "direction LR", "accTitle: a", "__proto__"],
    *["_a_", "**a**", "~a~", "`a`", "[a](b)", "1. a", "1) a", "- a", "+ a", "# a", "---", "> a"],
    *["<b>a</b>", "<br>", "&amp;", "#35;", "$$a$$", "fa:fa-user", "style:#a;", "www.a.example"],
    *["%% a", "%%{init: {}}%%", "{{ x }}", 'say "hi"', "it's; --", "a\\nb", "||--o{", "}"],
]
ODD_TYPES = [
    *["double precision", "array<int>", "DECIMAL(18, 3)", "numeric(38,0)", "INTEGER[]", "pk[]"],
    *['STRUCT("a b" VARCHAR)', "struct<a:int>", '"char"', "USER-DEFINED", "map~a~"],
]


def column(name, data_type="int", **fields):
    return {"name": name, "data_type": data_type, "pii": None, **fields}


def table(name, *columns, schema="main", database="wh", **fields):
    return {
        "id": name,
        "database": database,
        "schema": schema,
        "name": name,
        "columns": [column(c) if isinstance(c, str) else c for c in ("id", *columns)],
        "grain": ["id"],
        "grain_source": "proven",
        "candidate_keys": [["id"]],
        "profiled_at": "2024-01-01T00:00:00Z",
        "score": 0.5,
        **fields,
    }


def join(child, parent, columns=("parent_id",), **fields):
    return {
        "child": child,
        "columns": list(columns),
        "parent": parent,
        "parent_columns": ["id"],
        "kind": "inferred",
        "confidence": 0.85,
        "orphan_fraction": None,
        "orphan_count": None,
        **fields,
    }


def draw(objects, joins=(), full=False, cap=40):
    return er_diagram(objects, list(joins), full, cap)


def entities(text):
    lines = [line for line in text.splitlines() if line.startswith('  "') and " : " not in line]
    return [line.split('"')[1] for line in lines]


def labels(drawing):
    return ["".join(element.itertext()) for element in drawing.findall(".//{*}text")]


def squeezed(text):
    """Without white space, which a drawing wraps and collapses."""
    return "".join(text.split())


@pytest.mark.parametrize(
    ("keys", "kind", "orphans", "line"),
    [
        ([["id"]], "declared", None, "||--o{"),
        ([["id"]], "declared", 0, "||--o{"),
        ([["id"]], "declared", 3, "|o--o{"),
        ([["id"]], "inferred", 0, "||..o{"),
        ([["id"]], "inferred", None, "|o..o{"),
        ([["id"]], "inferred", 3, "|o..o{"),
        ([], "declared", 0, "}o--o{"),
        ([["id", "day"]], "inferred", 0, "}o..o{"),
    ],
)
def test_the_parent_side_claims_only_what_is_known(keys, kind, orphans, line):
    fraction = orphans and orphans / 100
    edge = join("c", "p", kind=kind, orphan_count=orphans, orphan_fraction=fraction)
    text, _ = draw([table("p", candidate_keys=keys), table("c", "parent_id")], [edge])
    assert f'"p" {line} "c"' in text


def test_a_join_on_the_childs_own_key_is_one_to_one():
    assert '"p" |o..o| "c"' in draw([table("p"), table("c")], [join("c", "p", ["id"])])[0]


@pytest.mark.parametrize(
    ("fraction", "count", "words"),
    [
        (None, None, "orphans not measured"),
        (0.0, 0, "0% orphans"),
        (0.0, 1, "under 0.1% orphans"),
        (0.125, 5, "12.5% orphans"),
    ],
)
def test_a_label_holds_kind_confidence_and_orphans(fraction, count, words):
    edge = join("a", "a", orphan_fraction=fraction, orphan_count=count)
    assert f'"parent_id: inferred 0.85, {words}"' in draw([table("a")], [edge])[0]


def test_the_default_draws_joined_profiles_and_the_columns_that_matter():
    email = column("email", "text", pii={"category": "email", "confidence": 0.9, "waived": None})
    objects = [
        table("users", "code", email, column("age", min=17, max=93)),
        table("orders", "parent_id", grain_source="declared", candidate_keys=[]),
        table("alone"),
        table("unread", "parent_id", profiled_at=None),
    ]
    objects[0]["candidate_keys"].append(["code"])
    joins = [join("orders", "users"), join("unread", "users")]
    text, notes = draw(objects, joins)
    assert text.splitlines() == [
        "erDiagram",
        '  "orders" {',
        '    int id "declared grain"',
        "    int parent_id FK",
        "  }",
        '  "users" {',
        "    int id PK",
        "    int code UK",
        '    text email "PII email 0.90"',
        "  }",
        '  "users" |o..o{ "orders" : "parent_id: inferred 0.85, orphans not measured"',
    ]
    counted = ["1 object with no join", "1 object with no profile", "1 join", "1 column"]
    assert all(words in note for words, note in zip(counted, notes, strict=True))

    text, notes = draw(objects, joins, full=True)
    assert (entities(text), notes) == (["alone", "orders", "unread", "users"], [])
    assert "    int age\n" in text and "17" not in text and "93" not in text


@pytest.mark.parametrize("full", [False, True])
def test_the_cap_keeps_the_best_scores_and_counts_the_rest(full):
    objects = [table(f"t{n:02}", "parent_id", score=n / 50) for n in range(50)]
    text, notes = draw(objects, [join(obj["id"], "t49") for obj in objects], full)
    assert entities(text) == [f"t{n}" for n in range(10, 50)]
    assert notes == [
        "Left out 10 objects ranked below the cap of 40: t09, t08, t07, t06, t05 and 5 more.",
        "Left out 10 joins with an end that is not drawn.",
    ]


def test_the_order_of_the_map_does_not_change_the_bytes():
    objects = [table(f"t{n}", "parent_id") for n in range(30)]
    joins = [join(f"t{n}", f"t{n // 3}") for n in range(25)]
    assert draw(objects, joins, cap=10) == draw(objects[::-1], joins[::-1], cap=10)


def test_objects_that_share_a_name_stay_apart():
    places = [
        ("wh", "raw", "orders"),
        ("wh", "mart", "orders"),
        ("old", "mart", "orders"),
        ("wh", "a.b", "c"),
        ("wh", "a", "b.c"),
        ("wh", "x", "c"),
        ("wh", "x", "b.c"),
    ]
    objects = [table(n, schema=s, database=d, id=str(i)) for i, (d, s, n) in enumerate(places)]
    assert entities(draw(objects, full=True)[0]) == [
        *["raw.orders", "wh.mart.orders", "old.mart.orders"],
        *["wh.a.b.c (1)", "wh.a.b.c (2)", "x.c", "x.b.c"],
    ]


@pytest.mark.parametrize(
    ("name", "kind", "line"),
    [
        ("_loaded", "varchar(9)[]", "varchar(9)[] _loaded"),
        ("total", "DECIMAL(12,0)", 'DECIMAL total "DECIMAL(12,0)"'),
        (
            "1st try",
            "double precision",
            'double_precision column_1st_try "1st try, double precision"',
        ),
        ("顧客", "int", 'int column "顧客"'),
    ],
)
def test_what_is_no_word_to_mermaid_is_spelled_in_the_comment(name, kind, line):
    assert f"    {line}\n" in draw([table("t", column(name, kind))], full=True)[0]


@pytest.mark.node
def test_the_parsers_tell_good_from_bad():
    assert_mermaid(draw([])[0])
    assert_dbml("Table a {\n  id int\n}")
    with pytest.raises(AssertionError, match="1st"):
        assert_mermaid("erDiagram\n  a {\n    int 1st\n  }")
    for old, attribute in [("11", "DECIMAL(12,0) a"), ("11", "int `a b`"), ("10", "int größe")]:
        with pytest.raises(AssertionError, match=f"mermaid-{old}"):
            assert_mermaid(f"erDiagram\n  a {{\n    {attribute}\n  }}")
    with pytest.raises(AssertionError, match="nowhere"):
        assert_dbml("Ref: nowhere.id > nothing.id")


@pytest.mark.node
def test_any_name_and_type_parses():
    rng = random.Random(0)
    pieces = [*ODD_NAMES, *ODD_TYPES, *map(chr, range(256)), "\u2028", "\u3000", "\ufeff", ""]

    def odd():
        return "".join(rng.choices(pieces, k=rng.randint(1, 4)))

    texts = []
    for _ in range(500):
        objects = [table(odd(), column(odd(), odd()), id=key, schema=odd()) for key in "abcd"]
        objects[0] |= {"columns": [], "name": objects[1]["name"]}
        joins = [join(*rng.choices("abcd", k=2), [odd(), odd()]) for _ in range(2)]
        text, notes = draw(objects, joins, full=rng.random() < 0.5)
        assert all(note.isprintable() for note in notes)
        texts.append(text)
    assert_mermaid(*texts)


@pytest.mark.node
def test_odd_names_are_drawn_as_they_are_spelled():
    names = ODD_NAMES + ODD_TYPES
    texts = [draw([table(n, column(n, n))], [join(n, n, [n])])[0] for n in names]
    for name, drawing in zip(names, drawings(*texts), strict=True):
        shown = [squeezed(label) for label in labels(drawing)]
        word = squeezed(name)
        # A name or type that is no word to Mermaid is spelled in the column's comment.
        assert shown.count(word) == 3 or {word, f"{word},{word}"} <= set(shown), (name, shown)
        assert squeezed(f"{name}: inferred 0.85, orphans not measured") in shown, (name, shown)


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """A project with a stored map of the awkward tables, whose database is gone."""
    project = Project(tmp_path_factory.mktemp("diagram")).load(AWKWARD)
    outcome = project.cli("map", "--full", "--verify", "--schemas", "main")
    assert outcome.code == 0, outcome.out + outcome.err
    (project.root / "wh.duckdb").unlink()
    return project


@pytest.mark.node
@pytest.mark.parametrize("flags", [[], ["--full"]])
def test_the_awkward_tables_pass_the_real_parser(mapped, flags):
    text = mapped.cli("diagram", *flags).data["mermaid"]
    assert_mermaid(text, mapped.cli("diagram", *flags, format="text").out)
    assert '"顧客" ||..o{ "注文"' in text
    assert "zq_" not in text
    assert {"顧客", "注文", "Order Lines", "Customer ID"} <= set(labels(*drawings(text)))


def test_the_cli_draws_without_dbt_or_the_database(mapped):
    script = (
        "import sys; sys.modules.update(dbt=None, dbt_common=None, duckdb=None);"
        "from dbt_dex.cli import main; main()"
    )
    words = [sys.executable, "-c", script, "diagram", "--format", "json", *mapped.flags]
    process = subprocess.run(words, capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stdout + process.stderr
    assert json.loads(process.stdout)["data"] == mapped.cli("diagram").data
    assert not (mapped.root / "wh.duckdb").exists()
