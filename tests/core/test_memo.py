from dbt_dex.core import memo


def test_an_answer_is_kept_while_commands_use_it():
    made = []
    upper = memo.remembered(lambda text: made.append(text) or text.upper())
    assert upper("once") == "ONCE"
    for _ in range(memo.COMMANDS_KEPT + 1):
        assert upper("always") == "ALWAYS"
        memo.forget()
    assert [upper("always"), upper("once")] == ["ALWAYS", "ONCE"]
    assert made == ["once", "always", "once"]
    memo.forget(kept=0)
    upper("always")
    assert made[3:] == ["always"]


def test_one_command_cannot_fill_the_memory():
    made = []
    same = memo.remembered(made.append, most=2)
    for each in "aabca":
        same(each)
    assert made == list("abca")
