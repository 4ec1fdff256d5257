"""What a backend gives: the manifest, and a session that compiles, queries and builds."""

from collections.abc import Callable
from typing import Protocol

from dbt_dex.core.warehouse import Access, Templating, Traits
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.manifest import Project


class Backend(Protocol):
    """A way to reach a project and its warehouse."""

    workspace: Workspace
    project: Project
    """The manifest. It is compiled only where it was read from files."""
    templating: Templating

    def connect(self, traits: Callable[[], Traits]) -> Access | None:
        """Queries, compiling and scratch builds, or None if there are only files to read."""
