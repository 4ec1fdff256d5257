"""One project, run by dbt 2 or by the dbt-core that is installed here."""

import os
import subprocess

import duckdb

from harness import Outcome, Project


class Both(Project):
    """`dbt` runs dbt 2 while `version` is 2."""

    version = 1

    def __init__(self, root, *args, **kwargs):
        with duckdb.connect() as connection:  # in a format that dbt 2's driver reads too
            connection.execute(f"attach '{root}/wh.duckdb' (storage_version 'v1.0.0')")
        super().__init__(root, *args, **kwargs)

    def on(self, version):
        self.version = version
        return self

    def dbt(self, *args, python=False):
        if self.version == 1:
            return super().dbt(*args, python=python)
        words = [os.environ["DEX_DBT2"], *args, *self.flags, "--no-send-anonymous-usage-stats"]
        done = subprocess.run(words, cwd=self.root, capture_output=True, text=True)
        return Outcome(done.returncode, done.stdout, done.stderr)
