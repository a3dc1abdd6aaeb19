"""A model's text as HTML. It may have been steered by what it read, so it gets no markup, image or script."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

_SCHEMES = ("http://", "https://", "mailto:")
_DEEPEST_HEADING = 6


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Relative addresses are refused too: they would lead into the server."""
        return url.lower().startswith(_SCHEMES)


@cache
def _parser() -> MarkdownIt:
    # A reference that nothing uses would vanish, and a reviewer must see all that the model wrote.
    parser = _Markdown("js-default", {"breaks": True}).disable("reference")
    parser.add_render_rule("image", _image)
    parser.add_render_rule("link_open", _link)
    for name in ("th_open", "td_open"):
        parser.add_render_rule(name, _cell)
    for name in ("heading_open", "heading_close"):
        parser.add_render_rule(name, _heading)
    return parser


def markdown(text: str) -> Markup:
    """Render a text."""
    return Markup(_parser().render(text))


def _image(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    image = tokens[index]
    return (
        f'<span class="image">Image not loaded: {escape(image.content)} ({escape(image.attrs["src"])})</span>'
    )


def _link(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    address = escape(tokens[index].attrs["href"])
    return f'<a href="{address}" title="{address}" target="_blank" rel="noopener noreferrer nofollow">'


def _cell(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """The content policy allows no `style`, in which the library gives a column's alignment."""
    cell = tokens[index]
    return f'<{cell.tag} class="{str(cell.attrs.get("style", "")).removeprefix("text-align:")}">'


def _heading(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """Put a text's headings below those of the page."""
    heading = tokens[index]
    return f"<{'/' * (heading.nesting < 0)}h{min(int(heading.tag[1]) + 3, _DEEPEST_HEADING)}>"
