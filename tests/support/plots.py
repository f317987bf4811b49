"""Reading what a plot holds."""

from dataclasses import replace
from xml.etree import ElementTree

from ordfit.results.fit import StoredFit
from ordfit.results.storage.design_format import encode_design

SVG = "{http://www.w3.org/2000/svg}"

SCRIPT = "<script>alert(1)</script>"
ODD_CATEGORIES = ["__proto__", "a\"b'\\ &amp;", "</svg><img src=x onerror=alert(1)>"]
ODD_LEVELS = ["constructor", "datum.x + 1"]
ODD = {
    "formula": f"`Größe [x].y` ~ `{SCRIPT}` + `{{{{ 7 * 7 }}}}`",
    "name": SCRIPT,
    "tags": [SCRIPT],
    "levels": {"Größe [x].y": ODD_CATEGORIES, SCRIPT: ODD_LEVELS},
    "weights": "n",
    "data": {
        "Größe [x].y": ODD_CATEGORIES * 4,
        SCRIPT: [ODD_LEVELS[0]] * 6 + [ODD_LEVELS[1]] * 6,
        "{{ 7 * 7 }}": (["bell\x07"] * 3 + ["w" * 300] * 3) * 2,
        "n": [20, 10, 10, 18, 12, 10, 10, 10, 20, 8, 12, 20],
    },
}

_SATISFACTION = [
    "まったく満足していない",
    "あまり満足していない",
    "どちらともいえない",
    "やや満足",
    "とても満足している",
]
_REGIONS = ["北海道・東北地方", "関東地方（東京都を含む）", "九州・沖縄地方"]
JAPANESE = {
    "formula": "y ~ region",
    "levels": {"y": _SATISFACTION},
    "weights": "n",
    "data": [
        {"y": y, "region": region, "n": 20 + 3 * j * k}
        for k, y in enumerate(_SATISFACTION)
        for j, region in enumerate(_REGIONS)
    ],
}


def titled(fit, **titles):
    """The same fit, as if its data had brought these variable labels."""
    table = fit.design.table
    table = table.replace({name: replace(table[name], title=title) for name, title in titles.items()})
    design = encode_design(replace(fit.design, table=table))
    return StoredFit(lambda names: {n: design if n == "design" else fit._read([n])[n] for n in names})


def values(spec, field):
    """The rows of a specification's data that have this field."""
    rows = [row for view in spec.get("vconcat", [spec]) for row in view["data"]["values"]]
    return [row for row in rows if row.get(field) is not None]


def column(spec, field, **where):
    return [row[field] for row in values(spec, field) if all(row[key] == where[key] for key in where)]


def labels(spec, field):
    return next(each["value"] for each in spec["params"] if each["name"] == f"{field}_labels")


def texts(svg):
    """Each piece of text in an SVG, which must be well formed and hold nothing but drawing."""
    root = ElementTree.fromstring(svg)
    tags = {element.tag.removeprefix(SVG) for element in root.iter()}
    assert tags <= {"svg", "g", "rect", "path", "line", "text", "tspan"}
    assert not any("NaN" in value for element in root.iter() for value in element.attrib.values())
    return [" ".join(element.itertext()) for element in root.iter(f"{SVG}text")]
