"""A model's SQL over a unit test's fixtures, as dbt compiles it."""

from copy import deepcopy
from typing import Any

from dbt_common.exceptions import DbtBaseException

from dbt_dex.backends.dbt_core import log, private
from dbt_dex.backends.dbt_core.compiler import DbtCompiler
from dbt_dex.backends.dbt_core.fetched import WatchedAdapter
from dbt_dex.core.errors import CompileError

_HOLE = "select 'dex_given_{}'"


class _RememberingAdapter(WatchedAdapter):
    """For one input, whose columns dbt would otherwise ask for with each fixture."""

    _columns: Any = None

    def get_columns_in_relation(self, relation: Any) -> Any:
        self._columns = self._columns or self._adapter.get_columns_in_relation(relation)
        return self._columns


class UnitCompiler:
    """Compiles the project's unit tests, and new ones that are in no file yet."""

    def __init__(self, compiler: DbtCompiler, manifest: Any, config: Any) -> None:
        self._compiler, self._manifest, self._config = compiler, manifest, config
        self._frames: dict[str, tuple[str, list[Any]]] = {}

    def sql(self, test: str) -> str:
        return self._compiled(test)[0]

    def add(self, model: str, definition: dict[str, Any]) -> str:
        """Make a unit test, given as its YAML, known to the manifest. Returns its unique id."""
        node = self._manifest.nodes[model]
        key = f"unit_test.{node.package_name}.{node.name}.{definition['name']}"
        fields = deepcopy(definition) | dict.fromkeys(("path", "original_file_path"), "dex.yml")
        fields |= {"unique_id": key, "fqn": key.split(".")[1:], "resource_type": "unit_test"}
        fields |= {"package_name": node.package_name, "depends_on": {"nodes": [model]}}
        self._manifest.unit_tests[key] = private.UnitTestDefinition.from_dict(fields)
        return key

    @log.unlogged()
    def sql_of_new(self, model: str, definition: dict[str, Any]) -> str:
        """Jinja cannot see a fixture's rows, so a model is compiled once for all its fixtures."""
        holes = [
            {"input": each["input"], "format": "sql", "rows": _HOLE.format(number)}
            for number, each in enumerate(definition["given"])
        ]
        if (key := repr([model, holes, definition.get("overrides")])) not in self._frames:
            test = self.add(model, definition | {"given": holes, "name": "dex_frame"})
            frame, loaded = self._compiled(test)
            inputs = loaded.nodes[test].depends_on.nodes[: len(holes)]
            self._frames[key] = frame, [self._fixture_macro(loaded, each) for each in inputs]
        sql, macros = self._frames[key]
        for hole, given, macro in zip(holes, definition["given"], macros, strict=True):
            try:
                rows = given["rows"] if "format" in given else macro(given["rows"], None)
            except DbtBaseException:
                raise CompileError(f"dbt cannot make a fixture of {given['input']}") from None
            sql = sql.replace(hole["rows"], rows)
        return sql

    def _fixture_macro(self, loaded: Any, key: str) -> Any:
        context = private.generate_runtime_model_context(loaded.nodes[key], self._config, loaded)
        context["adapter"] = _RememberingAdapter(context["adapter"])
        return context["get_fixture_sql"]

    @log.unlogged()
    def _compiled(self, test: str) -> tuple[str, Any]:
        """With the manifest that holds the test and its inputs."""
        command = f"dbt test --select {self._manifest.unit_tests[test].name}"
        try:
            loaded = private.UnitTestManifestLoader(self._manifest, self._config, {test}).load()
        except DbtBaseException:
            raise CompileError(f"dbt cannot load it; `{command}` says why") from None
        node = self._compiler.compile_node(loaded.nodes[test], {}, loaded, command=command)
        return str(node.compiled_code), loaded
