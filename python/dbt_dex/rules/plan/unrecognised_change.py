"""Review. The manifests differ in a field that is not known to be harmless, such as `grants`. The
finding names it.

Fix: Review it yourself.
"""

from dbt_dex.core.rules import Rule

UNRECOGNISED_CHANGE = Rule(__file__, "warn")
