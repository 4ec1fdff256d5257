from dbt_dex.project.graph import Graph

PARENTS = {"b": ["a"], "c": ["b"], "d": ["c", "a"], "e": ["x"]}


def test_a_search_gives_the_nearest_first_and_ends_where_it_may_not_pass():
    graph = Graph(PARENTS)
    assert graph.ancestors("d") == ["c", "a", "b"]
    assert graph.ancestors("c", through=lambda key: key != "b") == ["b"]
    assert graph.descendants("b", "x") == ["c", "e", "d"]
    assert graph.hops(["a", "gone"]) == {"a": 0, "gone": 0, "b": 1, "d": 1, "c": 2}


def test_parents_come_first_and_no_link_closes_a_cycle():
    graph = Graph(PARENTS)
    assert not graph.link("d", "a")
    assert graph.link("d", "x")
    assert graph.parents_first() == ["a", "b", "c", "d", "x", "e"]
