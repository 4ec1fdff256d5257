"""The model is Python, or its SQL cannot be compiled, parsed or run. Silence says nothing about it.
`dex.row_population` with a `parent` needs no parsing.

Fix: Test it with an explicit `parent`.
"""

from dbt_dex.core.rules import Rule

MODEL_NOT_CHECKED = Rule(__file__, "info")
