"""Figures as the bytes of their files."""

import io
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import matplotlib.style

from sure_dist.analysis.figures.style import Sheet

_DPI = 160
_SCREEN_DPI = 110


class Picture(NamedTuple):
    name: str
    title: str
    caption: str
    part: str
    width: int
    """In a browser's pixels."""
    png: bytes
    pdf: bytes


def render(sheets: Iterable[Sheet]) -> list[Picture]:
    """The same results give the same bytes, whatever the user's matplotlibrc says. PDFs embed TrueType fonts."""
    with matplotlib.style.context(["default", {"pdf.fonttype": 42}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        return list(map(_picture, sheets))


def _picture(sheet: Sheet) -> Picture:
    figure, png, pdf = sheet.figure, io.BytesIO(), io.BytesIO()
    figure.set_dpi(_DPI)
    if engine := figure.get_layout_engine():  # Once, where each savefig would lay it out and draw it twice.
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(png, format="png", dpi=_DPI)
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    width = round(figure.get_figwidth() * _SCREEN_DPI)
    return Picture(sheet.name, sheet.title, sheet.caption, sheet.part, width, png.getvalue(), pdf.getvalue())
