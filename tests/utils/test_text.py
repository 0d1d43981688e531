import pytest

from react_agent.utils.text import decode_text


@pytest.mark.parametrize("text", ["√81?", "€5", "Ü?", "ab", "日本"])
def test_short_utf_8_is_never_taken_for_another_encoding(text):
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("café", "cp1252"),
        ("Größe: 5 €", "cp1252"),
        ("你好，世界", "gbk"),
        ("Łódź, ulica Długa", "cp1250"),
        ("Привет мир", "cp1251"),
        ("こんにちは", "cp932"),
        ("é", "utf-8-sig"),
        ("é", "utf-16"),
        ("é", "utf-32"),
        ("\x1b[1m\x07\x01é", "utf-8"),
        ("", "utf-8"),
    ],
)
def test_decode_detects_encoding(text, encoding):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_decode_examines_bytes_after_a_long_ascii_prefix(encoding):
    text = "plain filler line\n" * 30_000 + "Où est le café?"
    assert decode_text(text.encode(encoding))[-15:] == text[-15:]
