"""What a caller can set in any plot: its words and its width."""

from typing import Annotated

from pydantic import Field

from ordfit.model.request import Request
from ordfit.plots.layout import FigureLayout
from ordfit.plots.style import WIDTH

Heading = Annotated[str, Field(max_length=300)]


class Appearance(Request, strict=False):
    title: Heading | None = Field(None, description="In place of the plot's own. Empty text removes it.")
    caption: str | None = Field(None, max_length=2000, description="As `title`, for the text below that.")
    x_label: Heading | None = Field(None, description="As `title`, for the horizontal axis.")
    y_label: Heading | None = Field(None, description="As `title`, for the vertical axis.")
    legend_title: Heading | None = Field(None, description="As `title`, for the legend.")
    width: int = Field(WIDTH, ge=360, le=1600, description="About this many pixels, or points in a PDF.")

    @property
    def layout(self) -> FigureLayout:
        return FigureLayout(self.width)
