"""One null spoils much more than itself. NOT IN gives no row at all once its list holds a null. A
sum, difference or concatenation is null where an outer join finds no match, and a total then leaves
out the whole row.

Fix: Wrap the optional value in `coalesce`.
"""

from dbt_dex.core.rules import Rule

NULL_TRAP = Rule(__file__, "warn", skews=True)
