"""One folder a command. Its `__init__` declares it, and imports nothing that is slow."""

import pkgutil
from importlib import import_module

from dbt_dex.core.command import Command

COMMANDS: dict[str, Command] = {}
HOMES: dict[str, str] = {}
"""The module of each command's code, which is imported only when it runs."""

for _folder in pkgutil.iter_modules(__path__, f"{__name__}."):
    for _declared in import_module(_folder.name).DECLARED:
        COMMANDS[_declared.name], HOMES[_declared.name] = _declared, f"{_folder.name}.command"
