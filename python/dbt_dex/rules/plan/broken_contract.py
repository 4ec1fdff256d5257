"""Breaking when the SELECT and its enforced contract disagree. Review when a type is uncertain or a
constraint is new.

Fix: Make the contract and the SELECT agree.
"""

from dbt_dex.core.rules import Rule

BROKEN_CONTRACT = Rule(__file__, "error")
