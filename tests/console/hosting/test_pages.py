import re

import pytest
from django.contrib.auth.models import Permission, User
from django.contrib.sessions.models import Session

from agentserve import Limits, Model, Price
from agentserve.access.models import AuditEntry
from agentserve.access.tokens import find_token
from agentserve.deployments import archives
from agentserve.deployments.models import Deployment, Generation
from agentserve.providers.pricing.price_setting import price_of
from agentserve.secrets.encryption import decrypt
from agentserve.secrets.models import Secret
from agentserve.secrets.store import SecretStore
from tests.console.admin.staff import words

NEW, GIT = "/admin/agents/-/new/form/", "/admin/agents/-/new/git/"
AGENT, AUDIT = "/admin/agents/new/", "/admin/deployments/auditentry/"
DRAFT, PUBLISH = f"{AGENT}draft/", f"{AGENT}draft/publish/"
SECRETS, PROVIDERS = "/admin/secrets/", "/admin/providers/"
BUTTONS = ("redeploy", "rollback", "stop", "start", "rotate-token", "delete")
DRAFT_BUTTONS = ("preview", "discard", "evals/new", "evals/remove")
HUSH = "hush-hush-value"


def create(client, **fields):
    """Make the agent `new` and publish it, unless the form is refused."""
    answer = client.post(NEW, {"slug": "new", "instructions": "Help."} | fields)
    return publish(client) if answer.status_code == 302 else answer


def publish(client, **fields):
    return client.post(PUBLISH, {"seen": client.get(PUBLISH).context["seen"]} | fields)


def stored():
    return {(row.agent, row.name): decrypt(row.ciphertext) for row in Secret.objects.all()}


def test_each_group_opens_its_own_pages_and_no_others(member):
    assert "No agents yet" in words(member("viewer").get("/admin/agents/"))
    create(member("deployer"))
    watching = ["/admin/agents/", AGENT]
    watching += [AGENT + page for page in ("changes/", "logs/", "generations/1/")]
    deploying = [NEW, GIT, "/admin/agents/-/new/upload/", SECRETS, PROVIDERS]
    deploying += [AGENT + page for page in ("edit/git/", "delete/", "secrets/", "providers/")]
    deploying += [DRAFT, PUBLISH, f"{DRAFT}evals/"]
    everything = [*watching, AUDIT, *deploying]
    allowed = {"approver": [], "viewer": watching, "operator": [*watching, AUDIT]}
    for group, paths in (allowed | {"deployer": everything}).items():
        statuses = {path: member(group).get(path).status_code for path in everything}
        assert statuses == {path: 200 if path in paths else 403 for path in everything}, group


def test_a_change_needs_the_permission_a_post_and_the_csrf_token(member):
    create(member("deployer"))
    before = AuditEntry.objects.count()
    changes = [NEW, GIT, SECRETS, PROVIDERS, f"{PROVIDERS}test/", f"{AGENT}edit/form/"]
    changes += [f"{PROVIDERS}models/", f"{PROVIDERS}prices/"]
    changes += [f"{AGENT}{button}/" for button in BUTTONS]
    changes += [DRAFT, PUBLISH, *(f"{DRAFT}{each}/" for each in DRAFT_BUTTONS)]
    fields = {"slug": "other", "instructions": "Hi", "url": "x", "name": "A", "value": HUSH}
    for path in changes:
        assert member("operator").post(path, fields).status_code == 403, path
        assert member("deployer", enforce_csrf_checks=True).post(path, fields).status_code == 403
        member("deployer").get(path, fields)
    assert AuditEntry.objects.count() == before


def test_only_a_deployer_reads_an_agents_source(member):
    create(member("deployer"), instructions="The private recipe")
    Generation.objects.update(source_archive="built.tar", status="ready")
    operator = member("operator")
    shown = words(operator.get(f"{AGENT}generations/1/"))
    assert "needs the permission to deploy" in shown and "recipe" not in shown
    assert operator.get(f"{AGENT}generations/1/export/").status_code == 403


def test_a_generation_at_the_gate_keeps_the_chosen_comparison_as_it_refreshes(member, tmp_path):
    deployer = member("deployer")
    create(deployer)
    deployer.post(f"{AGENT}redeploy/")
    Generation.objects.update(
        source_archive=archives.store(tmp_path), status="ready", gate="running"
    )
    assert "Changes from generation 1" in words(deployer.get(f"{AGENT}generations/2/"))
    chosen = deployer.get(f"{AGENT}generations/2/", {"from": ""})
    [refresh] = re.findall(r'id="state" hx-get="([^"]+)"', chosen.text)
    assert "Every file" in words(chosen) and "Every file" in words(deployer.get(refresh))


def test_the_gate_is_among_the_deploys_in_the_audit_trail(member):
    deployer = member("deployer")
    create(deployer)
    deployer.post(f"{AGENT}gate-on/")
    trail = deployer.get(AUDIT, {"kind": "deploys"}).context["cl"].result_list
    assert [entry.action for entry in trail] == ["gate.on", "deploy", "draft.create"]


def test_the_page_says_whether_it_is_confined_and_turning_that_off_takes_a_permission(member):
    deployer = member("deployer")
    create(deployer)
    Deployment.objects.update(active=Generation.objects.get())
    assert "Confinement Confined" in words(deployer.get(AGENT))
    assert "Turn confinement off" not in words(deployer.get(AGENT))
    assert deployer.post(f"{AGENT}confine-off/").status_code == 403

    granted = User.objects.get(username="deployer").user_permissions
    granted.add(Permission.objects.get(codename="unconfine"))
    deployer.post(f"{AGENT}confine-off/")
    assert "Confined, until the next deploy" in words(deployer.get(AGENT))
    deployer.post(f"{AGENT}redeploy/")
    Deployment.objects.update(active=Generation.objects.get(number=2))
    assert "Not confined: it was deployed with confinement off" in words(deployer.get(AGENT))
    trail = deployer.get(AUDIT, {"kind": "deploys"}).context["cl"].result_list
    assert [entry.action for entry in trail[:3]] == ["deploy", "confinement.off", "deploy"]

    granted.clear()
    assert deployer.post(f"{AGENT}redeploy/").status_code == 403
    assert deployer.post(f"{DRAFT}preview/").status_code == 403
    Deployment.objects.update(active=None)
    assert publish(deployer).status_code == 403


def test_a_token_is_in_one_response_that_is_not_stored(member):
    deployer = member("deployer")
    answers = [create(deployer), deployer.post(f"{AGENT}rotate-token/")]
    tokens = [answer.context["token"] for answer in answers]
    assert find_token(tokens[1]).agent == "new" and tokens[0] != tokens[1]
    elsewhere = deployer.get(AGENT).text + deployer.get(AUDIT).text + str(deployer.cookies)
    elsewhere += str([session.get_decoded() for session in Session.objects.all()])
    for answer, token in zip(answers, tokens, strict=True):
        assert token in answer.text and "no-store" in answer["Cache-Control"]
        assert token not in elsewhere


def test_each_fault_is_under_its_field_and_nothing_typed_is_lost(member):
    typed = {"slug": "a b", "instructions": "</textarea> Keep", "model": "gpt", "steps": "0"}
    typed |= {"tools": ["ls"], "approve_tools": ["edit"], "seconds": "soon"}
    answer = create(member("deployer"), **typed)
    assert answer.status_code == 400 and not Deployment.objects.exists()
    faulty = {"slug", "model", "steps", "seconds", "approve_tools"}
    assert set(answer.context["form"].errors) == faulty
    for kept in ("&lt;/textarea&gt; Keep", 'value="gpt"', '"edit needs approval" checked'):
        assert kept in answer.text


def test_the_form_keeps_a_models_host_key_name_and_price_and_never_repeats_a_key(member):
    client = member("deployer")
    model = {"model": "chat:m", "base_url": "http://localhost:9/v1", "api_key": "DESK_KEY"}
    refused = create(client, **model | {"api_key": "gsk_4f9aQ2"}, price_input="3")
    assert "not the key itself" in words(refused) and "4f9aQ2" not in refused.text
    assert "Give both prices" in words(refused)

    create(client, **model, price_input="0", price_output="1.5")
    form = Generation.objects.get().form
    assert form.items() >= model.items()
    assert (form["price"]["input"], form["price"]["output"]) == (0, 1.5)


def test_the_form_keeps_a_models_headers_and_never_repeats_a_credential(member):
    client = member("deployer")
    refused = create(client, model="groq:m", headers="Authorization: Bearer 4f9aQ2")
    assert "name a secret" in words(refused) and "4f9aQ2" not in refused.text
    assert "Name: value" in words(create(client, model="groq:m", headers="X-Team"))

    create(client, model="groq:m", headers="X-Team: a:b\r\n\r\nX-Key: ${GATE}\r\n")
    assert Generation.objects.get().form["headers"] == {"X-Team": "a:b", "X-Key": "${GATE}"}
    assert "X-Key: ${GATE}" in client.get(DRAFT).text


def test_an_agents_prices_add_to_the_shared_ones_and_a_bad_one_changes_nothing(member):
    client = member("deployer")
    create(client)
    for page, model, usd in ((PROVIDERS, "azure:a", 1), (PROVIDERS, "azure:b", 2)):
        client.post(f"{page}prices/", {"model": model, "input": usd, "output": 0.5})
    own = {"model": "azure:b", "input": 3, "output": 4, "cache_write": 5}
    client.post(f"{AGENT}providers/prices/", own)
    for bad in ({"model": "b"}, {"input": -1}, {"output": "nan"}, {"model": "chat:a=1/1, chat:b"}):
        assert "not saved" in words(client.post(f"{PROVIDERS}prices/", own | bad, follow=True))

    shared, agents = (stored()[slug, "AGENTSERVE_MODEL_PRICES"] for slug in ("", "new"))
    assert (shared, agents) == ("azure:a=1/0.5, azure:b=2/0.5", "azure:b=3/4//5")
    store = SecretStore()
    store.refresh()
    prices = [price_of(Model(f"azure:{name}"), store.for_agent("new")) for name in "ab"]
    assert prices == [Price(input=1, output=0.5), Price(input=3, output=4, cache_write=5)]


def test_a_provider_with_no_default_model_is_saved_only_with_one(member):
    client, azure = member("deployer"), {"AZURE_OPENAI_API_KEY": HUSH}
    refused = client.post(PROVIDERS, azure)
    assert "Write azure:NAME" in refused.context["form"].errors["AGENTSERVE_MODEL"][0]
    assert stored() == {}
    assert client.post(PROVIDERS, azure | {"AGENTSERVE_MODEL": "azure:a"}).status_code == 302


def test_the_form_keeps_how_end_users_sign_in_and_never_repeats_a_key(member):
    client = member("deployer")
    refused = create(client, users_secret="s3cret-4f9aQ2", origins="shop.example")
    assert set(refused.context["form"].errors) == {"users_secret", "origins"}
    assert "4f9aQ2" not in refused.text
    assert "issuer and audience" in words(create(client, users_issuer="https://id.example"))

    create(client, users_secret="SHOP_KEY", origins="https://a.example, https://b.example")
    form = Generation.objects.get().form
    assert form["users"]["secret"] == "SHOP_KEY"
    assert form["origins"] == ["https://a.example", "https://b.example"]


def test_the_form_has_a_field_for_every_limit(member):
    limits = dict.fromkeys(Limits.model_fields, 77)
    page = create(member("deployer"), **limits, model="no provider").content.decode()
    assert all(f'name="{name}" value="77"' in page for name in limits)
    create(member("deployer"), **limits)
    assert Generation.objects.get().form["limits"] == limits


@pytest.mark.parametrize("limit", ["usd_per_session", "usd_per_user_day", "usd_per_month"])
def test_the_form_refuses_a_spend_limit_for_a_model_with_no_price(member, limit):
    limited = {"model": "chat:m", "base_url": "http://localhost:9/v1", limit: "1"}
    assert "chat:m has no listed price" in words(create(member("deployer"), **limited))
    assert not Deployment.objects.exists()
    create(member("deployer"), **limited, price_input="1", price_output="2")
    assert Generation.objects.count() == 1


def test_a_new_agent_never_replaces_one_of_the_same_slug(member):
    create(member("deployer"))
    assert "new exists already" in words(create(member("deployer"), instructions="Other"))
    assert Generation.objects.count() == 1


def test_a_git_credential_is_kept_or_removed_and_never_sent_back(member):
    deployer, fields = member("deployer"), {"slug": "new", "url": "https://git.invalid/a"}
    with_password = {"url": f"https://me:{HUSH}@git.invalid/a"}
    for wrong in ({"slug": "a b"}, with_password, with_password | {"slug": "a b"}):
        answer = deployer.post(GIT, fields | {"credential": HUSH} | wrong)
        assert answer.status_code == 400 and HUSH not in answer.text
    deployer.post(GIT, fields | {"credential": HUSH})
    edit = f"{AGENT}edit/git/"
    assert HUSH not in deployer.get(edit).text
    deployer.post(edit, fields)
    assert decrypt(Deployment.objects.get().git_credential) == HUSH
    deployer.post(edit, fields | {"forget_credential": "on"})
    assert Deployment.objects.get().git_credential == ""


def test_the_buttons_act_in_the_users_name_and_a_refusal_is_shown_in_the_page(member):
    deployer = member("deployer")
    create(deployer)
    for button, to, why in [
        ("rollback", "7", "new has no built generation 7"),
        ("rollback", "9" * 30, "by number"),
    ]:
        answer = deployer.post(f"{AGENT}{button}/", {"to": to})
        assert answer.status_code in (400, 409) and why in words(answer)
        assert answer["Content-Type"].startswith("text/html")
    for button in ("stop", "start", "redeploy", "delete"):
        assert deployer.post(f"{AGENT}{button}/").status_code == 302
    trail = deployer.get(AUDIT, {"kind": "deploys"}).context["cl"].result_list
    assert [e.action for e in trail[:5]] == ["delete", "deploy", "start", "stop", "deploy"]
    assert {entry.actor for entry in AuditEntry.objects.all()} == {"user:deployer"}
    assert deployer.get(AGENT).status_code == 404


def test_a_secret_is_write_only_even_when_it_is_refused(member):
    deployer = member("deployer")
    for name, value, status in [
        (f"KEY={HUSH}", HUSH, 400),
        ("KEY", f"{HUSH}\0", 400),
        ("KEY", HUSH * 3000, 413),
        ("KEY", f"{HUSH}\r\nsecond line\r\n", 200),
    ]:
        answer = deployer.post(SECRETS, {"name": name, "value": value}, follow=True)
        assert answer.status_code == status and HUSH not in answer.text + str(deployer.cookies)
    assert "too short" not in answer.text and HUSH not in deployer.get(AUDIT).text
    assert stored() == {("", "KEY"): f"{HUSH}\nsecond line"}

    pin = {"agent": "later", "name": "PIN", "value": "123"}
    assert "Nothing was saved. There is no agent 'later'" in words(deployer.post(SECRETS, pin))
    assert len(stored()) == 1
    short = deployer.post(SECRETS, pin | {"not_deployed_yet": "on"}, follow=True)
    assert "too short to be masked" in words(short)
    assert "There is no agent 'later'" in words(short) and "no such agent" in words(short)
    deployer.post(SECRETS, {"name": "KEY", "remove": ""})
    assert stored() == {("later", "PIN"): "123"}


def test_a_base_url_changes_host_only_with_its_key(member):
    deployer, key, url = member("deployer"), "OPENAI_API_KEY", "OPENAI_BASE_URL"
    saved = deployer.post(PROVIDERS, {key: HUSH, url: "https://one.invalid/v1"}, follow=True)
    assert "https://one.invalid/v1" in saved.text and HUSH not in saved.text
    before = stored()

    moved = {url: f"https://me:{HUSH}@two.invalid/v1", "AGENTSERVE_MODEL": "chat:big"}
    refused = deployer.post(PROVIDERS, moved)
    assert refused.status_code == 409 and "to a new host" in words(refused)
    assert HUSH not in refused.text and "chat:big" in refused.text and stored() == before

    assert HUSH not in deployer.post(PROVIDERS, moved | {key: "other-key"}, follow=True).text
    deployer.post(PROVIDERS, {f"{key}_remove": "on"})
    assert stored() == {("", url): moved[url]}
