"""Turns a model's text into HTML that can neither run nor fetch anything."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import nh3
from django.utils.html import escape
from django.utils.safestring import SafeString
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Parsers have slow cases, and the text is a stranger's.
_MOST_PARSED_CHARS = 100_000
_MOST_HIGHLIGHTED_CHARS = 20_000

# A model names a file by a relative path, or by the absolute one that its commands see.
_WORKSPACE_FILE = re.compile(
    r"(?:(?:sandbox:)?(?:/workspace/|/(?:[^/?#]+/)*?workspaces/[^/?#]+/ses_\w+/)"
    r"|sandbox:/?|(?![/#?]|[a-zA-Z][\w+-]*:))"
    r"(?P<path>[^?#]+?)(?::\d+)?(?:[?#].*)?"
)

_FORMATTER = HtmlFormatter(nowrap=True, classprefix="hl-")
_CLEANER = nh3.Cleaner(
    tags={
        *("p", "br", "hr", "blockquote", "pre", "code", "span", "a", "em", "strong", "s"),
        *("h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "li"),
        *("table", "thead", "tbody", "tr", "th", "td"),
    },
    attributes={
        "a": {"href", "title"},
        "ol": {"start"},
        "span": {"class"},
        "th": {"align"},
        "td": {"align"},
    },
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
)


def render(text: str, files_link: str = "") -> SafeString:
    """Return HTML for an element of the class `markdown`, styled by `agentserve/markdown.css`.

    A link to a file of the workspace leads to `files_link`, with the file's path added.
    """
    if len(text) > _MOST_PARSED_CHARS:
        return SafeString(f'<p class="plain">{escape(text)}</p>')
    return SafeString(_CLEANER.clean(_parser().render(text, {"files_link": files_link})))


def render_code(code: str, language: str) -> SafeString:
    """Return one block of code, for the same element."""
    return SafeString(f"<pre><code>{_highlight(code, language) or escape(code)}</code></pre>")


def new_parser(*, breaks: bool) -> "MarkdownIt":
    """Its output is not cleaned, so give it only text of our own."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"breaks": breaks, "highlight": _highlight})
    parser.add_render_rule("th_open", _cell)
    parser.add_render_rule("td_open", _cell)
    return parser


@cache
def _parser() -> "MarkdownIt":
    parser = new_parser(breaks=True)
    parser.add_render_rule("image", _image_as_link)
    parser.add_render_rule("link_open", _link)
    return parser


@cache
def _languages() -> frozenset[str]:
    return frozenset(alias for _, aliases, *_ in get_all_lexers(plugins=False) for alias in aliases)


def _highlight(code: str, language: str, attributes: str = "") -> str:
    if len(code) > _MOST_HIGHLIGHTED_CHARS or language.lower() not in _languages():
        return ""
    return highlight(code, get_lexer_by_name(language, stripnl=False), _FORMATTER)


def _address(written: object, env: dict[str, str]) -> str:
    if env["files_link"] and (file := _WORKSPACE_FILE.fullmatch(str(written))):
        return f"{env['files_link']}&file={quote(unquote(file['path']).removeprefix('./'))}"
    return str(written)


def _link(renderer: Any, tokens: Sequence["Token"], index: int, options: Any, env: Any) -> str:
    tokens[index].attrs["href"] = _address(tokens[index].attrs["href"], env)
    return str(renderer.renderToken(tokens, index, options, env))


def _image_as_link(
    renderer: Any, tokens: Sequence["Token"], index: int, options: Any, env: Any
) -> str:
    """Loading an image would tell its host whatever the model put in the address."""
    source = tokens[index].attrs["src"]
    label = escape(tokens[index].content or source)
    return f'<a href="{escape(_address(source, env))}">Image: {label}</a>'


def _cell(renderer: Any, tokens: Sequence["Token"], index: int, *context: Any) -> str:
    """The pages' policy forbids the `style` attribute in which the parser puts alignment."""
    cell = tokens[index]
    side = str(cell.attrs.get("style", "")).removeprefix("text-align:")
    return f'<{cell.tag} align="{side}">' if side else f"<{cell.tag}>"
