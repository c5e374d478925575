import httpx


def test_any_page_gets_one_small_script_that_it_may_cache(store):
    with httpx.Client(base_url=store.server.url, trust_env=False) as http:
        script = http.get("/store/widget.js", headers={"Origin": store.url})
        again = http.get("/store/widget.js", headers={"If-None-Match": script.headers["ETag"]})
        unknown = http.get("/nobody/widget.js", headers={"Accept-Encoding": "identity"})
    assert script.headers["Content-Encoding"] == "gzip" and script.num_bytes_downloaded < 60_000
    assert script.headers.get_list("Access-Control-Allow-Origin") == ["*"]
    assert (again.status_code, again.headers["Access-Control-Allow-Origin"]) == (304, "*")
    assert unknown.text == script.text
    assert not [line for line in script.text.splitlines() if line.startswith(("import", "export"))]
