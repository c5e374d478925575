import re

import pytest
from playwright.sync_api import expect

from agentserve.testing import say

pytestmark = pytest.mark.browser

CASES = {
    "**a *b* c** ~~d~~ _e_": "<p><strong>a <em>b</em> c</strong> <s>d</s> <em>e</em></p>",
    "***a*** *a**b**c*": "<p><em><strong>a</strong></em> <em>a<strong>b</strong>c</em></p>",
    "snake_case_name, 2 * 3 * 4, **open": "<p>snake_case_name, 2 * 3 * 4, **open</p>",
    "`*a* <b>` \\*b\\* &amp;\nc": "<p><code>*a* &lt;b&gt;</code> *b* &amp;<br>c</p>",
    "# A\n### B\n---\n> c": "<h3>A</h3><h4>B</h4><hr><blockquote><p>c</p></blockquote>",
    "```py\n**a**\n\n  b": "<pre><code>**a**\n\n  b</code></pre>",
    "a:\n- b\n  - c\n- d": "<p>a:</p><ul><li><p>b</p><ul><li><p>c</p></li></ul></li>"
    "<li><p>d</p></li></ul>",
    "3. a\n\n4. b\n\nc": '<ol start="3"><li><p>a</p></li><li><p>b</p></li></ol><p>c</p>',
    "a|b\n-|-:\nc\\|d|e": '<table><thead><tr><th>a</th><th align="right">b</th></tr></thead>'
    '<tbody><tr><td>c|d</td><td align="right">e</td></tr></tbody></table>',
    "(https://a.example/b_c_).": '<p>(<a href="https://a.example/b_c">https://a.example/b_c</a>_).</p>',
    "[**a**](https://a.example/(b)) [1]": '<p><a href="https://a.example/(b)"><strong>a</strong>'
    "</a> [1]</p>",
    "![a](https://a.example/b.png)": '<p><a href="https://a.example/b.png">a</a></p>',
    "[a](javascript:alert(1)) [b](data:text/html,c)": "<p><span>a</span> <span>b</span></p>",
    "<img src=x onerror=alert(1)>": "<p>&lt;img src=x onerror=alert(1)&gt;</p>",
}
SHOW = """(node, text) => {
  node.setAttribute("greeting", text);
  return Promise.resolve().then(() => node.shadowRoot.querySelector(".markdown").innerHTML);
}"""


def test_markdown_becomes_only_harmless_elements(new_widget, model):
    chat = new_widget().visit("inline")
    expect(chat.replies).to_have_count(1)
    widget = chat.page.locator("agent-chat")
    for text, wanted in CASES.items():
        shown = widget.evaluate(SHOW, text)
        assert re.sub(r' (target|rel|tabindex|dir)="[^"]*"', "", shown) == wanted
    widget.evaluate("node => { node.style.display = 'none' }")  # Their layout would take seconds.
    # A parser that is slow or recursive on one of these would hang or raise.
    for piece in (
        "[",
        "![a](",
        "*a ",
        "*a* ",
        "`a``",
        "> ",
        "- ",
        "|-\n",
        "http://(",
        " ",
        "_a",
        "~",
    ):
        assert widget.evaluate(SHOW, piece * (49_000 // len(piece)) + "x")

    model.add(say("![a](https://a.example/b.png) <script>alert(1)</script>"))
    chat.visit("inline").say("<b>Hi</b>")
    expect(chat.replies.last).to_have_text("a <script>alert(1)</script>")
    expect(chat.said).to_have_text("<b>Hi</b>")
    expect(chat.log.locator("img, script, b")).to_have_count(0)
