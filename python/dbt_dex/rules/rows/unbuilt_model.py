"""The model has no relation, so it was not checked.

Fix: Build it first.
"""

from dbt_dex.core.rules import Rule

UNBUILT_MODEL = Rule(__file__, "info")
