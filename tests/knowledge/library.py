"""Documents for the tests, and ways to put them in an agent and to search them."""

from tests.documents.samples import docx, paragraph, pdf, picture
from tests.servers import eventually, ok

POLICIES = {
    "refunds.md": "# Refunds\n\nWe refund an order within 30 days.",
    "help/shipping.pdf": pdf("Welcome to the shop.", "A parcel takes three days."),
    "account.txt": "Reset a password from the sign-in page.",
}
OTHERS = {
    "warranty.docx": docx(paragraph("The warranty lasts two years.")),
    "prices.csv": "item,price\r\nkettle,25\r\n".encode("utf-16"),
    "zh.md": "# 帮助\n\n退货必须在三十天内申请。",
    "ja.md": "# ヘルプ\n\n配送には三日かかります。",
    "th.md": "การรับประกันสินค้ามีอายุสองปี",
    "fr.md": "Le café est livré à Genève. <script>alert(1)</script>",
    "ru.md": "ДОСТАВКА занимает три дня.",
    "scan.pdf": pdf(""),
    "locked.pdf": pdf("Secret", locked=True),
    "logo.png": picture(),
    "empty.md": "",
}


def write_agent(root, documents, **other_files):
    files = {f"knowledge/{name}": content for name, content in documents.items()}
    for name, content in {"instructions.md": "Help.", **files, **other_files}.items():
        (path := root / "agent" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def search(agent, query, **input):
    return ok(agent.call("search_knowledge", {"query": query, **input}))["result"]


def sources(agent, query, **input):
    """Waits for an answer from the whole index."""
    [found] = eventually(lambda: [r for r in [search(agent, query, **input)] if type(r) is list])
    return [passage["source"] for passage in found]


def upload(staff, slug, files):
    [token] = [value for name, value in staff.cookies.items() if name.endswith("_csrf")]
    return staff.post(
        f"/admin/agents/{slug}/draft/knowledge/upload/",
        data={"csrfmiddlewaretoken": token},
        files=[("documents", each) for each in files.items()],
        follow_redirects=True,
    )
