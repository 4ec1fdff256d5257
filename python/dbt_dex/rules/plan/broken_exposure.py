"""Breaking. A column that an exposure lists is gone, whatever the contract says.

Fix: Keep the column until its owner has moved off it.
"""

from dbt_dex.core.rules import Rule

BROKEN_EXPOSURE = Rule(__file__, "error")
