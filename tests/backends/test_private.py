import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from dbt_dex.backends.dbt_core import private
from dbt_dex.core.errors import DexError

SEAM = Path(private.__file__).parent
PUBLIC = {"dbt.cli.main", "dbt_common.exceptions"}


def nodes(path, kinds):
    return [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, kinds)]


def imports(path):
    found = [(alias.name, "") for node in nodes(path, ast.Import) for alias in node.names]
    return found + [(n.module, a.name) for n in nodes(path, ast.ImportFrom) for a in n.names]


@pytest.mark.parametrize("name", private.INTERNALS)
def test_dbt_still_has(name):
    assert private.find(name) is getattr(private, name)


@pytest.mark.parametrize(
    ("name", "home", "named"),
    [
        ("Linker", "dbt.gone", "no Linker in dbt.gone"),
        ("Gone", "dbt.compilation", "no Gone in dbt.compilation"),
        ("Linker", "dbt.compilation get_graph _gone", "no Linker._gone in dbt.compilation"),
    ],
)
def test_a_name_that_has_moved_is_a_clear_error(monkeypatch, name, home, named):
    monkeypatch.setitem(private.INTERNALS, name, home)
    private.find.cache_clear()
    with pytest.raises(DexError, match=f"{named}.*Upgrade dbt-dex"):
        getattr(private, name)


def test_only_the_seam_imports_dbt_and_only_its_public_modules():
    for path in SEAM.parents[1].rglob("*.py"):
        theirs = {m for m, _ in imports(path) if m.split(".")[0] in ("dbt", "dbt_common")}
        assert theirs <= (PUBLIC if path.parent == SEAM else set()), path


def test_the_rest_of_the_seam_uses_only_what_private_declares():
    for path in set(SEAM.glob("*.py")) - {SEAM / "private.py"}:
        used = {(ast.unparse(node.value), node.attr) for node in nodes(path, ast.Attribute)}
        others = {a for owner, a in used if owner not in ("self", "super()")}
        hidden = {a for a in others if a[0] == "_" and a[-2:] != "__"}
        assert hidden <= {"_read"}, path  # of our own WatchedAdapter
        assert all(hasattr(private, a) for owner, a in used if owner == "private"), path


def test_the_seam_has_no_import_cycle():
    here = private.__package__
    graph = {
        f"{here}.{path.stem}": {f"{m}.{name}" if m == here else m for m, name in imports(path)}
        for path in SEAM.glob("*.py")
    }
    assert private.__name__ in list(TopologicalSorter(graph).static_order())


def test_loading_private_imports_nothing_of_dbt():
    code = f"import sys, {private.__name__}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dbt", "dbt_common", "sqlglot", "dbt_dex.core"} & set(loaded)
