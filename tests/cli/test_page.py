import base64
import io
import re
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import onnx
import pytest
from PIL import Image
from support import nam_models
from support.onnx_models import noise, parse

from wavekiln.cli.page.charts import KEPT, REMOVED, block_picture
from wavekiln.compiler.options import checked_options
from wavekiln.diagnostics.anatomy import dissect

NASTY = '</td></title></style><script>alert("\'&amp;")</script><img src=x>'


class Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()
        self.handle_endtag, self.handle_data = self.tree.end, self.tree.data

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        if tag in ("meta", "img"):
            self.tree.end(tag)


def page_of(cli, *arguments):
    facts = cli("inspect", *arguments, "--html", "page.html", "--json").json
    reader = Reader()
    reader.feed(Path("page.html").read_text("utf-8"))
    return reader.tree.close(), facts


def rows_of(page, section):
    rows = page.findall(f".//section[@id='{section}']//tbody/tr")
    return [[text for cell in row if (text := "".join(cell.itertext()))] for row in rows]


def pixels_of(url):
    content = base64.b64decode(url.removeprefix("data:image/png;base64,"))
    return np.asarray(Image.open(io.BytesIO(content)))


def save_filters(second_name="causal"):
    text = """(float[1, 2, t] x) => (float[1, 3, t] y) {
        [centred] a = Conv<pads = [2, 2]>(x, u)
        [bend] b = Tanh(a)
        [causal] y = Conv<pads = [6, 0], dilations = [3]>(b, v)
    }"""
    model = parse(text, u=noise(4, 2, 5), v=noise(3, 4, 3))
    model.graph.node[2].name = second_name
    onnx.save(model, "filters.onnx")


def test_costs_and_delays_are_those_of_the_layers(cli):
    save_filters()
    page, facts = page_of(cli, "filters.onnx", "--stream", "x=2", "--block", 10)
    assert rows_of(page, "cost") == [
        ["centred", "40", "400", "52.6%"],
        ["causal", "36", "360", "47.4%"],
    ]
    assert rows_of(page, "delays") == [["centred", "2", "4"], ["causal", "2", "6"]]
    assert (facts["multiply_adds"], facts["outputs"][0]["delay"]) == (760, 2)


@pytest.mark.parametrize("model", [nam_models.nano(), nam_models.lstm(hidden=4)])
def test_the_anatomy_adds_up_to_the_report(cli, model):
    nam_models.write(model, "amp.nam")
    page, facts = page_of(cli, "amp.nam")
    anatomy = dissect("amp.nam", checked_options())
    assert sum(layer.multiply_adds for layer in anatomy.layers) == facts["multiply_adds"]
    assert not any(layer.delay for layer in anatomy.layers)
    assert 0.9 < sum(x.size for x in anatomy.state) / facts["state_bytes"] <= 1
    assert len(page.findall(".//rect")) == len(anatomy.stays) > 0
    assert max(x.offset + x.size for x in anatomy.stays) <= facts["arena_bytes"]
    for a, b in combinations(anatomy.stays, 2):
        share_time = a.first <= b.last and b.first <= a.last
        assert not (share_time and a.offset < b.offset + b.size and b.offset < a.offset + a.size)


def test_the_picture_of_a_sparse_layer_is_its_weights(cli):
    weights = noise(64, 64) * np.kron(np.tril(noise(4, 4)) > 0, np.ones((16, 16), np.float32))
    text = "(float[8, 64] x) => (float[8, 64] y) { y = Gemm<transB = 1>(x, w) }"
    onnx.save(parse(text, w=weights), "sparse.onnx")
    page, facts = page_of(cli, "sparse.onnx")
    kept = (pixels_of(page.find(".//img").get("src")) == KEPT).all(axis=2)
    assert np.array_equal(np.kron(kept, np.ones(facts["sparse_layers"][0]["block"])), weights != 0)


def test_a_large_layer_is_shaded():
    pixels = pixels_of(block_picture(np.arange(3 * 512).reshape(3, 512) % 2 == 0))
    assert pixels.shape == (3, 256, 3) and (pixels == np.rint((KEPT + REMOVED) / 2)).all()


def test_names_stay_text_and_the_page_needs_nothing_else(cli):
    save_filters(NASTY + "\x1b")
    Path("filters.onnx").rename("<b>&.onnx")
    page, _ = page_of(cli, "<b>&.onnx", "--stream", "x=2")
    assert rows_of(page, "cost")[1][0] == NASTY + r"\x1b" and page.findtext(".//h1") == "<b>&.onnx"
    assert not {x.tag for x in page.iter()} & {"script", "img", "b", "link", "a"}
    assert not re.search(r"https?:|url\(|@import", Path("page.html").read_text("utf-8"))


def test_open_sizes_are_said_to_be_guessed(cli):
    page, _ = page_of(cli, "net.onnx")
    assert "typical value" in "".join(page.itertext())


def test_the_page_never_replaces_a_model(cli):
    assert ".html" in cli("inspect", "amp.nam", "--html", "net.onnx", status=2).err
    cli("compile", "amp.nam", "-o", "bundle")
    assert "own file" in cli("inspect", "bundle", "--html", "page.html", status=2).err


def test_variants(cli):
    shapes = ("--shape", "x=2,4", "--shape", "x=5,4")
    lines = [line.split() for line in cli("inspect", "net.onnx", *shapes).out.splitlines()]
    assert [x[3:] for x in lines if x[:1] in (["0"], ["1"])] == [
        ["24", "x", "[2,", "4]"],
        ["60", "x", "[5,", "4]"],
    ]
    page, _ = page_of(cli, "net.onnx", *shapes)
    assert rows_of(page, "cost") == [["product", "12", "24", "100.0%"]]
