"""Jinja that a manifest holds unrendered: hooks, and the other side of `is_incremental()`.

A manifest holds one side of `is_incremental()`. The CLI renders the other, and hooks, when they
use nothing of dbt but `ref`, `source`, `this`, `config`, `var`, `env_var` and macros that do
likewise. Else it asks for review of an edited model, and compares a hook's text, macros and
variables. The operation compiles both sides.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, Undefined
from jinja2.sandbox import SandboxedEnvironment

from dbt_dex.core.memo import remembered
from dbt_dex.project.macro_calls import MacroCalls
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.relations import compiled_name
from dbt_dex.project.variables import Variables, names_read

_NAME = r"""(?:"[^"\n]+"|`[^`\n]+`|[\w$]+)"""
DOTTED = rf"{_NAME}(?:\.{_NAME})+"
_LITERAL = r"'(?:\\.|[^'\\])*'|\$\$.*?\$\$"
_TOKEN = re.compile(rf"--[^\n]*|/\*.*?\*/|({_LITERAL}|{DOTTED}|{_NAME}|\S)", re.S)
_COMMAND = re.compile(r"\bflags\W+(get\W+)?WHICH\b")


class _Unknown(Undefined):
    """Even `x is defined` must fail, since dbt may define it."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise LookupError(kwargs.get("name"))


class _Returned(BaseException):
    """Carries a macro's return value."""


def _return(value: object) -> NoReturn:
    raise _Returned(value)


_search = remembered(re.search)


@remembered
def _tokens(sql: str) -> tuple[str, ...]:
    return tuple(filter(None, _TOKEN.findall(sql)))


@remembered
def _template(text: str) -> Template:
    extensions = ["jinja2.ext.do", "jinja2.ext.loopcontrols"]
    return SandboxedEnvironment(undefined=_Unknown, extensions=extensions).from_string(text)


@remembered
def essence(text: str) -> tuple[str, ...]:
    """Jinja without its comments, its layout and `config()`, whose outcome is compared apart."""
    environment, tags, sql = SandboxedEnvironment(), list[list[str]](), ""
    try:
        for _, kind, value in environment.lex(text):
            if kind == "data":
                sql += value
            elif kind in ("variable_begin", "block_begin", "raw_begin", "raw_end"):
                tags.append([value.strip()])
            elif kind in ("variable_end", "block_end"):
                if tags[-1][1:3] == ["config", "("] and tags[-1][-1] == ")":
                    tags.pop()
                else:
                    tags[-1].append(value.strip())
                    sql += f"_tag{len(tags)}_"
            elif kind != "whitespace" and not kind.startswith("comment"):
                tags[-1].append(value)
    except TemplateError:
        return (text,)
    return (*filter(None, _TOKEN.findall(sql)), *(word for tag in tags for word in tag))


def is_builtin(project: Project, macro_id: str) -> bool:
    return macro_id.split(".")[1] in ("dbt", "dex", f"dbt_{project.adapter}")


def _another(value: object) -> object:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    return [*value, "1"] if isinstance(value, list) else f"{value or ''}1"


class JinjaCode:
    """The Jinja behind each node, with that of the macros that it may call."""

    def __init__(self, project: Project) -> None:
        self.project = project

    @cached_property
    def own_macros(self) -> dict[str, str]:
        """The texts of the project's and packages' macros."""
        macros = self.project.manifest["macros"]
        return {k: m["macro_sql"] for k, m in macros.items() if not is_builtin(self.project, k)}

    @cached_property
    def _calls(self) -> MacroCalls:
        return MacroCalls(self.own_macros)

    def macros(self, text: str) -> dict[str, str]:
        """The text of each macro that this Jinja may call, however deeply."""
        return self._calls.of(text)

    def with_macros(self, text: str) -> str:
        return "\n".join([text, *(sql for _, sql in sorted(self.macros(text).items()))])

    def code(self, node: Node) -> str:
        """All the Jinja behind a node's compiled SQL."""
        nodes = self.project.with_inlined(node)
        return self.with_macros("\n".join(each.raw_code for each in nodes))

    def knows_command(self, node: Node) -> bool:
        """Whether `dbt compile` may hide what `dbt build` runs."""
        return bool(_search(_COMMAND, self.code(node)))


class Templates(JinjaCode):
    """One side's Jinja. `differs` gives the inputs that had another value for a package then."""

    def __init__(
        self, project: Project, variables: Variables, differs: Callable[[str], set[str]]
    ) -> None:
        super().__init__(project)
        self._variables, self._differs = variables, differs
        self.branches = cache(self._branches)
        self.machinery_macros = cache(self._machinery_macros)
        self.machinery = cache(self._machinery)

    @cached_property
    def _relations(self) -> dict[str, str]:
        nodes = self.project.nodes.values()
        return {node.relation_name: node.id for node in nodes}

    def _machinery_macros(self, materialized: str, strategy: str) -> dict[str, tuple[str, ...]]:
        """The project's and packages' macros that dbt may call as it stores a node."""
        root = self.project.manifest["metadata"].get("project_name")
        adapters = ("default", self.project.adapter)
        starts = [f"materialization_{materialized}_{adapter}" for adapter in adapters]
        if materialized == "incremental":
            starts.append(f"get_incremental_{strategy.replace('+', '_') or 'default'}_sql")
        elif materialized == "snapshot":
            starts.append(f"snapshot_{strategy}_strategy")
        macros = {key: macro["macro_sql"] for key, macro in self.project.manifest["macros"].items()}
        dbts = {key for key in macros.keys() - self.own_macros.keys() if ".dex." not in key}
        overridable = {key.split(".", 2)[2].rpartition("__")[2] for key in dbts}

        def is_callable(key: str) -> bool:
            _, package, name = key.split(".", 2)
            is_override = package == root and name.rpartition("__")[2] in overridable
            return key in dbts or name in starts or is_override

        callable_ = {key: sql for key, sql in macros.items() if is_callable(key)}
        reached = MacroCalls(callable_).of(f"{{{{ {' '.join(starts)} }}}}")
        own = {key: sql for key, sql in reached.items() if key in self.own_macros}
        own |= self.macros("\n".join(own.values()))
        return {key: essence(sql) for key, sql in own.items()}

    def _machinery(self, materialized: str, strategy: str) -> str:
        return "\n".join(self.own_macros[k] for k in self.machinery_macros(materialized, strategy))

    def essences(self, text: str) -> dict[str, tuple[str, ...]]:
        return {key: essence(sql) for key, sql in self.macros(text).items()}

    def essences_of(self, node: Node) -> object:
        """Equal on two sides if the node's own Jinja and its macros are."""
        code = node.raw_code
        return essence(code), self.essences(code)

    def written(self, node: Node) -> str:
        """The node's Jinja, and today's values of the variables that it reads."""
        code, given = self.code(node), self._variables.of(node.package)
        names = (name.split(" ", 1) for name in sorted(names_read(code)))
        values = [(given if function == "var" else os.environ).get(key) for function, key in names]
        return "\n".join([code, *map(str, values)])

    def shows(self, node: Node, name: str, incremental: bool) -> bool | None:
        """Whether one branch's SQL tells a variable's value. None if it needs dbt to render."""
        code = node.raw_code
        both = self.render(node, code, incremental), self.render(node, code, incremental, name)
        return None if None in both or name.endswith("*") else both[0] != both[1]

    def tokens(self, sql: str) -> list[str]:
        """SQL without its layout and comments, and with nodes in place of their relations."""
        return [self._relations.get(each, each) for each in _tokens(sql)]

    def has_branches(self, node: Node) -> bool:
        return node.materialized == "incremental" and "is_incremental" in self.code(node)

    def _branches(self, node: Node) -> tuple[str, str] | None:
        """A full refresh and an incremental run. None if the model needs dbt itself to render."""
        if "incremental_code" in node.raw:
            return node.compiled_code, node.raw["incremental_code"]
        full, incremental = (self.render(node, node.raw_code, on) for on in (False, True))
        if full is None or incremental is None:
            return None
        # dbt may have seen other variables. It puts ephemeral parents in front of the SQL.
        compiled = self.tokens(node.compiled_code)
        ends = (self.tokens(sql)[1:] for sql in (full, incremental))
        agrees = not compiled or any(compiled[-len(end) :] == end for end in ends)
        return (full, incremental) if agrees else None

    def render(self, node: Node, text: str, incremental: bool, varied: str = "") -> str | None:
        """None if it needs the warehouse, the target, or a value that is not known.

        `varied` names a variable that is given another value than its own.
        """
        try:
            return _template(text).render(self._context(node, text, incremental, varied))
        except (Exception, _Returned):  # whatever a user's Jinja raises, it stays unrendered
            return None

    def _context(self, node: Node, text: str, incremental: bool, varied: str) -> dict[str, Any]:
        def relation(function: str) -> Callable[..., str]:
            def call(*names: str, **version: object) -> str:
                words = [*map(repr, names), *(f"{key}={each!r}" for key, each in version.items())]
                found = self.project.resolve(f"{function}({', '.join(words)})", node.parents)
                if not found:
                    raise LookupError(names)
                return compiled_name(found)

            return call

        def lookup(function: str, values: Any) -> Callable[..., object]:
            def call(name: str, default: object = _Unknown) -> object:
                value = values.get(name, default)
                if value is _Unknown or f"{function} {name}" in self._differs(node.package):
                    raise LookupError(name)
                value = _template(value).render(context) if isinstance(value, str) else value
                return _another(value) if f"{function} {name}" == varied else value

            return call

        def macro(name: str, sql: str) -> Callable[..., object]:
            def call(*args: object, **kwargs: object) -> object:
                body = re.sub(rf"macro\s+{name}\b", "macro body", sql, count=1)
                try:
                    return vars(_template(body).make_module(context))["body"](*args, **kwargs)
                except _Returned as returned:
                    return returned.args[0]

            return call

        context: dict[str, Any] = {
            "ref": relation("ref"),
            "source": relation("source"),
            "var": lookup("var", self._variables.of(node.package)),
            "env_var": lookup("env_var", os.environ),
            "this": node.relation_name,
            "is_incremental": lambda: incremental,
            "execute": True,
            "return": _return,
            **dict.fromkeys(("config", "log"), lambda *args, **kwargs: ""),
        }
        packages: dict[str, dict[str, object]] = defaultdict(dict)
        for key, sql in self.macros(text).items():
            _, package, name = key.split(".", 2)
            packages[package][name] = macro(name, sql)
        root = self.project.manifest["metadata"].get("project_name")
        context |= {**packages, **packages.get(root, {}), **packages.get(node.package, {})}
        return context
