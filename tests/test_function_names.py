"""Choosing functions by the names that people write, on the command line and in a filter file."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from winze.binary.functions import Functions
from winze.errors import UsageError
from winze.trace.filter_file import names_in, read_rows

INSERTS = ["ui::TextField::insert(int, char)", "ui::TextField::insert(char const*)"]
NAMES = ["main", "ns::f(int, std::map<int, char> const&)", "operator<(A, B)", "g<1, 2>"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("finish", ["finish"]),
        ("_ZN2ui9TextField6insertEic", INSERTS[:1]),
        ("ui::TextField::insert(int,char)", INSERTS[:1]),
        ("ui::TextField::insert(char const *)", INSERTS[1:]),
        ("ui::TextField::insert", INSERTS),
        ("TextField::insert", INSERTS),
        ("insert", INSERTS),
        ("ui::*", INSERTS),
        ("unused", ["unused()"]),
        ("puts", []),  # only a stub is here
    ],
)
def test_a_name_chooses_its_functions(build, pattern, expected):
    functions = Functions(build("stalls.cc", "-O0", "-g", compiler="g++"))
    assert [functions.name(each) for each in functions.matching(pattern).nonzero()[0]] == expected


def test_rust_names_lose_their_hash(build):
    functions = Functions(build("panics.rs", "-O", compiler="rustc"))
    assert [functions.name(each) for each in functions.matching("panics::main").nonzero()[0]] == [
        "panics::main"
    ]


def names(tmp_path, content):
    (tmp_path / "filter.csv").write_bytes(content)
    return names_in(read_rows(tmp_path / "filter.csv"), NAMES.__contains__)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "\n".join(NAMES),
        "\r".join(NAMES),
        "\r\n\r\n".join(f"  {name} ," for name in NAMES),
        ",".join(NAMES),
        ", ".join(f'"{name}"' for name in NAMES),
        ";".join(NAMES),
        "\n".join(["function_name", *NAMES]),
        "\n".join(["# a comment", *NAMES, "main"]),
        "\n".join(["Hot spots", "", "Calls,Function", *(f'7,"{name}"' for name in NAMES)]),
        "\n".join(["sep=;", "Name;Note", *(f"{name};slow" for name in NAMES)]),
    ],
)
def test_a_filter_is_read_as_people_save_it(tmp_path, text, encoding):
    assert names(tmp_path, text.encode(encoding)) == NAMES


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.binary(max_size=40) | st.text(',;"()<>\r\n\tab ', max_size=40).map(str.encode))
def test_any_filter_gives_names_or_a_message(tmp_path_factory, content):
    try:
        assert all(names(tmp_path_factory.getbasetemp(), content))
    except UsageError as error:
        assert "is not a list of functions" in str(error)
