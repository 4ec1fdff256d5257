"""Review. A public model is no longer public, or has another latest version. Check the projects
that read it.
"""

from dbt_dex.core.rules import Rule

ACCESS_CHANGE = Rule(__file__, "warn")
