import pytest

from dbt_dex import api
from harness import Project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("api")
    return Project(root, package=False).load("create table blank (a int)")


def test_it_gives_what_the_cli_gives_and_frees_the_warehouse(project):
    places = {"project_dir": project.root, "profiles_dir": project.root}
    report = api.run("inventory", **places, fail_on="warn", vars={"dex_max_columns": 5})
    assert project.sql("checkpoint") == []
    outcome = project.cli("inventory", "--fail-on", "warn")
    assert report.envelope == outcome.json and report.failure in outcome.err
    assert "WARN empty_object" in report.text


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [("mapp", {}, "Did you mean `map`"), ("map", {"ful": True}, "Did you mean `full`")],
)
def test_bad_input_raises_the_public_error(project, command, options, message):
    with pytest.raises(api.DexError, match=message):
        api.run(command, project_dir=project.root, **options)
