"""A string key holds two formats, such as numbers and hashes. A cast to a number loses rows, and a
join written for one format misses the other. Keep the key as text and handle each format.
"""

from dbt_dex.core.rules import Rule

MIXED_KEY_SHAPES = Rule(__file__, "warn", of_objects=True)
