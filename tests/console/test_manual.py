import re
from urllib.parse import urldefrag, urljoin

import httpx
import pytest

from agentserve.manual.pages import FOLDER, pages
from agentserve.manual.search import search
from tests.cli.shell import agentserve, started


@pytest.fixture(scope="module")
def reader(site):
    # Through a proxy, so that the caller is a stranger.
    headers = {"Accept": "text/html", "X-Forwarded-For": "203.0.113.9"}
    with httpx.Client(base_url=site.url, headers=headers, trust_env=False) as client:
        yield client


def test_every_link_and_image_of_the_served_manual_leads_somewhere(reader):
    served = {f"/docs/{name}": reader.get(f"/docs/{name}").raise_for_status() for name in pages()}
    broken = []
    for here, page in served.items():
        article = page.text.partition("<article")[2].partition("</article>")[0]
        assert "<h1" in article
        # A tutorial's http:// links lead to servers that its reader starts.
        for link in re.findall(r'<(?:a href|img src)="(?!https?://)([^"]+)"', article):
            path, anchor = urldefrag(urljoin(here, link))
            target = served.get(path) or reader.get(path)
            if target.status_code != 200 or (anchor and f' id="{anchor}"' not in target.text):
                broken.append(f"{here}: {link}")
        outside = re.findall(r'title="([^"]+), in the repository"', article)
        broken += [file for file in outside if not (FOLDER.parent / urldefrag(file).url).exists()]
    assert broken == []


def test_a_search_puts_the_section_about_its_words_first_and_keeps_them_text(reader):
    def hits(query):
        page = reader.get("/docs/", params={"q": query}).raise_for_status().text
        assert "<script>alert" not in page
        return re.findall(r'<a href="/docs/([\w-]+#[^"]+)"', page.partition("<main>")[2])

    assert hits("RETENTION")[0] == "operation#retention"
    assert hits("<script>alert(1)</script>")
    assert hits("nonesuchword") == []


def test_a_search_counts_what_it_does_not_show(reader):
    page = reader.get("/docs/", params={"q": "session"}).text

    assert int(re.search(r"<h1>(\d+) results", page)[1]) > 20
    assert "the best 10" in page
    assert "the best" not in reader.get("/docs/", params={"q": "nginx"}).text


@pytest.mark.parametrize("query", ["session", "secret", "stop", "viewer approver inbox"])
def test_an_excerpt_has_whole_words_and_no_empty_cell(query):
    hits = search(query).hits

    assert hits
    for hit in hits:
        assert set(re.findall(r"\w+", hit.excerpt)) <= set(re.findall(r"\w+", hit.section.text))
        assert not re.search(r"· ·|^·|·$", hit.excerpt)


def test_the_navigation_has_the_three_kinds_and_a_page_is_found_by_its_name(reader):
    page = reader.get("/docs/tools/").raise_for_status().text

    kinds = re.findall("<h2>(.+)</h2>", page.partition('<nav aria-label="Pages">')[2])
    assert kinds == ["Tutorials", "Guides", "Reference"]


def test_the_links_of_the_served_markdown_lead_to_served_markdown(reader):
    text = "".join(reader.get(f"/docs/{name}.md").text for name in pages())

    linked = set(re.findall(r"\]\((?!\.\./|https:)([^)#]+)\.md", text))
    assert "tools" in linked and linked <= set(pages())


def test_llms_txt_links_to_each_page_as_markdown(reader):
    links = re.findall(r"^- \[.+?\]\((\S+)\): .", reader.get("/docs/llms.txt").text, re.MULTILINE)

    assert len(links) == len(pages()) - 1
    assert all(reader.get(link).text.startswith("# ") for link in links)


@pytest.mark.parametrize("path", ["nope", "nope.md", "images/nope.png", "..%2FREADME.md"])
def test_what_the_manual_lacks_is_not_found(reader, path):
    assert reader.get(f"/docs/{path}").status_code == 404


def test_the_command_prints_a_page_or_a_search_and_suggests_a_name():
    assert agentserve("docs", "tools").stdout == pages()["tools"].text
    assert agentserve("docs", "--search", "retention").stdout.startswith("operation: Retention\n")
    assert "Did you mean tools?" in agentserve("docs", "tool", code=1).stderr


def test_the_command_serves_the_manual_whatever_the_real_servers_settings(tmp_path):
    env = {"DATABASE_URL": "not a database", "AGENTSERVE_NO_DOCS": "1"}
    with started("docs", cwd=tmp_path, env=env) as process:
        link = process.stdout.readline().strip()
        assert "Write an agent" in httpx.get(link, trust_env=False).text
        process.terminate()
        assert process.wait(30) == 0
    assert not list(tmp_path.iterdir())


def test_the_playground_command_prints_a_link_to_a_running_server(site):
    where = ["--url", site.url, "--state-root", site.state_root, "--slug", "shop"]
    link = agentserve("playground", *where).stdout.strip()

    assert link == f"{site.url}/shop/playground"
