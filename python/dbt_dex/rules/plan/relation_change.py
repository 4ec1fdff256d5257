"""Review when a source or model points to another relation: check that it holds the same data.
Breaking when only the letter case changes, and destructive when a model is built over a source:
choose another name.
"""

from dbt_dex.core.rules import Rule

RELATION_CHANGE = Rule(__file__, "warn")
