import gc
import os

import pytest
from dbt_common.behavior_flags import BehaviorFlagRendered
from dbt_common.tests import enable_test_caching
from hypothesis import settings

from harness import AWKWARD, Project

os.environ["DO_NOT_TRACK"] = "1"
os.environ["DEX_BACKEND"] = "dbt-core"  # whichever dbt is on PATH
enable_test_caching()  # dbt then parses its own macros once, not once for each project
# For each flag of each adapter, dbt would search all modules for every frame of the stack. Under
# xdist that takes seconds, and only names a module in a deprecation warning.
BehaviorFlagRendered._default_source = staticmethod(lambda: "dbt")
gc.set_threshold(200_000, 20, 50)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(
    scope="session", params=["duckdb", pytest.param("postgres", marks=pytest.mark.postgres)]
)
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def awkward(engine, tmp_path_factory):
    return Project(tmp_path_factory.mktemp("awkward"), engine).load(AWKWARD)


@pytest.fixture(scope="session")
def shop(engine, tmp_path_factory):
    return Project.shop(tmp_path_factory.mktemp("shop"), engine)
