import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent.readers.webpage import read_html

HALF = "<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<table><tr><td rowspan=2>Mon<td>Art<tr><td>Gym</table>", "| Mon | Art |\n| Mon | Gym |"),
        (
            "<table><td>a<td rowspan=0 colspan=2>1<br>2<td>b<tr><td>c<td>d",
            "| a | 1 2 |  | b |\n| c | 1 2 |  | d |",
        ),
        ("<table border=0><td colspan=2>A<tr><td><td>9", "| A | |\n|  | 9 |"),
        ("<table><td>a<td>b<td rowspan=2>X<tr><td>c", "| a | b | X |\n| c |  | X |"),
        (
            f"<table><td rowspan=2>{'x' * 101}<td>a<tr><td>b",
            f"| {'x' * 101} | a |\n| {'x' * 99}… | b |",
        ),
        ("<table><td>a<td style='visibility:hidden'>x<td>b", "| a |  | b |"),
        (
            "<table><td><a href=a>A</a><td><a href=b>B</a><tr><td><a href=c>C</a><td><a></a>",
            "| A | B |\n| C |  |",
        ),
        ("1<sup>1</sup>&frasl;<sub>2</sub> or <sup>3</sup>/<sub>16</sub>", "1 1/2 or 3/16"),
        ("<p style='display:flex'><b>10</b><b>20</b>", "10 20"),
        ("<p>a<p><b style='display:block'>1</b><b style='display:block'>2</b>", "a\n1 2"),
        ("a<dialog>x</dialog><datalist><option>x</datalist>", "a"),
        ("<table><tr><td colspan=2>A<td>9<tr><td>a|b<td><td>1", "| A | | 9 |\n| a\\|b |  | 1 |"),
        ("<table><tr><td>To do<td><ol><li>Mix<li>Bake</ol>", "| To do | 1. Mix 2. Bake |"),
        ("<ol><li>Mix<li><p>Bake</ol><p>Repeat step 2.", "1. Mix\n2. Bake\nRepeat step 2."),
        ("<ol type=a start=2><li>x<li value=9>y<li hidden>-<li>z</ol>", "b. x\ni. y\nj. z"),
        ("<ol reversed style='list-style:upper-roman'><li>x<li>y</ol>", "II. x\nI. y"),
        ("<ol><li>x<ol type=i><li>y</ol><li>z</ol>", "1. x\ni. y\n2. z"),
        ("<p>Open<span style='display:none'> never</span> on Sundays", "Open on Sundays"),
        ("a<i hidden>x</i><i style='VISIBILITY: hidden'>x</i><i style='opacity:0'>x</i>", "a"),
        ("<style>.a.b{display:block} .a{display:none}</style><p class=a>x<p class='a b'>y", "y"),
        ("<style>@media print{p{display:none}} /* p{opacity:0} */ ?{opacity:0}</style><p>y", "y"),
        (f"{HALF} cup, or 1{HALF} cups", "1/2 cup, or 1 1/2 cups"),
        ("<math><msqrt><mi>x</mi><mo>+</mo><mn>1</mn></msqrt></math>", "√(x+1)"),
        ("Now <span style='text-decoration:line-through'>$30</span> $24", "Now ~~$30~~ $24"),
        ("<style>.old{text-decoration:red line-through}</style><b class=old>3</b>", "~~3~~"),
        ("<s>3</s> <del>4</del> <strike>5</strike>", "~~3~~ ~~4~~ ~~5~~"),
        ("10<sup>-6</sup> H<sub>2</sub>O 2<sup>n+1</sup>", "10^-6 H_2O 2^(n+1)"),
        ("10<span style='vertical-align:super'>3</span>", "10^3"),
        ("<form>Name <input value=Ada><input type=checkbox checked>Yes", "Name Ada [x] Yes"),
        ("<select><option>S<option selected>M</select><input type=hidden value=x>", "M"),
        ("a<i style='font-size:0px'>x</i><p style='font-size:0'><i style='font:9px a'>b", "a\nb"),
        ("<table><td>a<td><table><tr><td>1<td><tr><td>3<td>4</table>", "| a | [1; ] [3; 4] |"),
        ("<math><mtable><mtr><mtd>1</mtd><mtd>2</mtd></mtr></mtable></math>", "((1, 2))"),
        ("<math><mfrac> <msup><mi>x</mi><mn>2</mn></msup> <mn>3</mn></mfrac></math>", "(x^2)/3"),
        ("<p>one\nline", "one line"),
        ("<nav><a href=/long/address>Home</a></nav>", "Home"),
        (r"<p>1. C:\[x]\*.txt \\host a_b &lt;c&gt;", r"1. C:\[x]\*.txt \\host a_b <c>"),
        ("<pre>a\\.b\n\n  c</pre>", "```\na\\.b\n\n  c\n```"),
    ],
)
def test_meaning_is_preserved(html, expected):
    assert read_html("a", html).text == expected


def test_visible_pictures_are_counted_in_the_caveat():
    document = read_html("a", "<img alt='A cup' src='data:image/png;base64,AAAA'><img hidden>")
    assert (document.text, document.caveat[:9]) == ("[image: A cup]", "1 picture")


TAGS = [
    "td rowspan=2",
    "td colspan=2",
    "a",
    "ol",
    "li",
    "table",
    "tr",
    "td",
    "sup",
    "s",
    "math",
    "mfrac",
    "svg",
    "select",
    "pre",
    "p",
]


@given(st.lists(st.sampled_from([*(f"<{t}>" for t in TAGS), *(f"</{t}>" for t in TAGS), "x"])))
def test_hidden_text_is_dropped_whatever_follows_it(tokens):
    text = read_html("a", "<p>shown<b hidden>secret</b></p>" + "".join(tokens)).text
    assert text.startswith("shown")
    assert "secret" not in text
