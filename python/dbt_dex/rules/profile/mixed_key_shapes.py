"""A string key holds two formats, such as numbers and hashes. A cast to a number loses rows, and a
join written for one format misses the other.

Fix: Keep the key as text and handle each format.

Bad:
    select if(range < 50, range::text, md5(range::text)) as id from range(100)
Good:
    select md5(range::text) as id from range(100)
"""

from dbt_dex.core.rules import Rule

MIXED_KEY_SHAPES = Rule(__file__, "warn", of_objects=True)
