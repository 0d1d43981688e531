"""A few wiki pages, written for the tests."""

import pytest

FILLER = "".join(f"<p>Ledger {n} records an ordinary season of fishing.</p>" for n in range(200))
PAGES = {
    "Lake Orvane": (
        '<table class="infobox"><tr><th>Max. depth</th><td>412 m<br>1,352 ft</td></tr></table>'
        "<p>Lake Orvane is a lake in Tessaly. It holds 10<sup>4</sup> fish."
        '<sup class="reference">[1]</sup></p>'
        f"<h2>History</h2>{FILLER}<p>The lighthouse was painted crimson by Dr. Ilse Marrow.</p>"
    ),
    "Lake Orvane Railway": "<p>The Lake Orvane Railway runs past Lake Orvane, the Orvane lake.</p>",
    "Quill": "<p>Quill may refer to:</p><ul><li>Quill (ship)</li><li>Quill (band)</li></ul>",
    "Petra Voll": "<p>Petra Voll is a sculptor. She studied under Anton Brisk.</p>",
    "Anton Brisk": "<p>Anton Brisk was a teacher of sculpture, born in the town of Harnau.</p>",
    "Sellin": "<p>Sellin is a village. It was the home of the Dunmar sisters.</p>",
    "Dunmar sisters": "<p>The Dunmar sisters were weavers who invented a ribbon loom.</p>",
    "C": "<p>C is the third letter of the alphabet.</p>",
    "C++": "<p>C++ is a language that adds classes to C.</p>",
    "C Sharp (programming language)": "<p>C# is a language for the .NET platform.</p>",
    "F": "<p>F is the sixth letter of the alphabet.</p>",
    "Net": "<p>A net is a mesh of cord.</p>",
    "Halt": "<p>A halt is a small station.</p>",
    "Halt!": "<p>Halt! is a comedy.</p>",
    "Who Goes Home?": "<p>Who Goes Home? is a play.</p>",
    "Salt/Pepper & 50%": "<p>Salt/Pepper is a duo.</p>",
    "ORCA": "<p>ORCA is a travel card.</p>",
    "Orca": "<p>The orca is a whale.</p>",
    "青山湖": "<p>青山湖是一个湖。</p>",
}
REDIRECTS = {"Orvane Water": "Lake Orvane"}


def write_zim(path, index=True, pages=PAGES, language="eng"):
    writer = pytest.importorskip("libzim.writer")
    hints = {writer.Hint.FRONT_ARTICLE: True}

    class Article(writer.Item):
        def __init__(self, title):
            super().__init__()
            self.get_title, self.get_path = lambda: title, lambda: title.replace(" ", "_")
            self.get_mimetype, self.get_hints = lambda: "text/html", lambda: hints
            html = f"<html><body><h1>{title}</h1>{pages[title]}</body></html>"
            self.get_contentprovider = lambda: writer.StringProvider(html)

    with writer.Creator(path).config_indexing(index, language) as creator:
        creator.add_metadata("Source", "wiki.example")
        creator.add_metadata("Language", language)
        for title in pages:
            creator.add_item(Article(title))
        for title, target in REDIRECTS.items():
            creator.add_redirection(title.replace(" ", "_"), title, target.replace(" ", "_"), hints)
    return path
