import codecs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from winze.errors import UsageError
from winze.fuzz.dictionary import MAX_FILE_BYTES, MAX_TOKEN_BYTES, MAX_TOKENS, load_dictionaries

quick = settings(max_examples=150, derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    file = tmp_path_factory.mktemp("dictionary") / "words.dict"

    def load_text(text, suffix=""):
        file.write_bytes(text)
        return load_dictionaries([f"{file}{suffix}"])

    return load_text


@st.composite
def entries(draw):
    """A token, and one of the many lines that spell it."""
    token = draw(st.binary(min_size=1, max_size=MAX_TOKEN_BYTES))
    in_hex = draw(st.sets(st.integers(0, 255))) | set(b"\0\r\n")
    hex_form = draw(st.sampled_from([rb"\x%02x", rb"\x%02X"]))
    plain = {ord("\\"): rb"\\", ord('"'): draw(st.sampled_from([rb"\"", b'"']))}
    value = b"".join(hex_form % byte if byte in in_hex else plain.get(byte, bytes([byte])) for byte in token)
    name = draw(st.sampled_from([b"", b"kw1=", b"\t a_b = ", b"odd-name.x=", b"low@0="]))
    return token, name + b'"' + value + b'"' + draw(st.sampled_from([b"", b" \t"]))


@quick
@given(
    st.lists(entries(), min_size=1, max_size=5),
    st.sampled_from([b"\n", b"\r\n", b"\r", b'\n\n  # "no"\n']),
    st.sampled_from([b"", codecs.BOM_UTF8]),
)
def test_every_spelling_gives_the_same_tokens(load, spelled, separator, mark):
    tokens, lines = zip(*spelled, strict=True)
    assert load(mark + separator.join(lines)) == list(dict.fromkeys(tokens))


@quick
@given(st.lists(st.sampled_from([*b'" " \\ x 4 f = @ # \xff \0'.split(b" "), b"\n", b" "])).map(b"".join))
def test_any_text_gives_tokens_or_a_message(load, text):
    try:
        tokens = load(text)
    except UsageError as error:
        assert "words.dict" in str(error)
    else:
        assert tokens and all(0 < len(token) <= MAX_TOKEN_BYTES for token in tokens)


def test_escapes_are_read_once_and_raw_text_is_kept(load):
    assert load('"\\\\x41"\n"\\x5cn"\n"größe"\n" # "'.encode()) == [
        rb"\x41",
        rb"\n",
        "größe".encode(),
        b" # ",
    ]


@pytest.mark.parametrize(("suffix", "tokens"), [("", "ad"), ("@1", "abd"), ("@9", "abd"), ("@10", "abcd")])
def test_levels(load, suffix, tokens):
    assert b"".join(load(b'"a"\nx@1="b"\ny@10 = "c"\nme@home="d"', suffix)) == tokens.encode()


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        (b"bare", 'name="value"'),
        (b'"open', "quote at each end"),
        ("\u201ccurly\u201d".encode(), "plain double quote"),
        (b'"a" # comment', "its own line"),
        (b'""', "Remove the line"),
        (rb'"a\n"', r"Write \x0a"),
        (rb'"\x4"', "two hex digits"),
        (rb'"a\"', "backslash"),
        (b'"%s"' % (b"a" * 129), "limit is 128"),
        ('"a"'.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_line_is_named_with_its_fix(load, line, fix):
    with pytest.raises(UsageError, match=r"words\.dict, line 3: ") as caught:
        load(b'"good"\r\n\r\n' + line)
    assert fix in str(caught.value)


def test_unusable_dictionaries_are_refused(load, tmp_path):
    for text, message in [
        (b"# nothing\n", "no tokens"),
        (b'a@3="x"', r"words\.dict@3"),
        (b"".join(b'"%d"\n' % number for number in range(MAX_TOKENS + 1)), f"limit is {MAX_TOKENS}"),
        (b"#" * (MAX_FILE_BYTES + 1), "16 MB"),
    ]:
        with pytest.raises(UsageError, match=message):
            load(text)
    with pytest.raises(UsageError, match="missing: No such file"):
        load_dictionaries([f"{tmp_path}/missing@2"])
    with pytest.raises(UsageError, match="empty name"):
        load_dictionaries([""])


def test_folders_and_files_combine(tmp_path):
    folder = tmp_path / "tokens"
    (folder / "nested").mkdir(parents=True)
    for name, content in {
        "b": b'"raw"\n',
        "a": b"\0" * 128,
        "empty": b"",
        ".hidden": b"x",
        "nested/c": b"x",
    }.items():
        (folder / name).write_bytes(content)
    (tmp_path / "named@2").write_bytes(b'"\\"raw\\"\\x0a"\n"new"\nx@2="high"')
    assert load_dictionaries([str(folder), f"{tmp_path}/named@2"]) == [b"\0" * 128, b'"raw"\n', b"new"]
    (folder / "long").write_bytes(b"x" * 129)
    with pytest.raises(UsageError, match="long is longer than 128"):
        load_dictionaries([str(folder)])
