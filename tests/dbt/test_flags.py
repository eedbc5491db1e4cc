from weirline.dbt import flags
from weirline.dbt.command import Command


def test_a_selection_among_the_flags_is_read_in_each_spelling():
    given = ("-s", "a", "b+", "--fail-fast", "--select=c", "-md", "--exclude", "e", "-f")
    read = Command("build", select=("z",), flags=(*given, "--threads", "2")).with_flags_read()
    assert (read.select, read.exclude) == (("z", "a", "b+", "c", "d"), ("e",))
    assert (read.full_refresh, read.flags) == (True, ("--fail-fast", "--threads", "2"))


def test_a_flags_value_is_never_taken_for_a_flag():
    words = ("m", "--vars", "-q", "--quiet", "--args", "{}")
    assert flags.without(words, "-q", "--quiet") == ("m", "--vars", "-q", "--args", "{}")
