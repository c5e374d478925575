"""What all routes of the stand-in share: accounts, refusals and the order of a list."""

import itertools

APP = {"id": 4242, "slug": "helper", "name": "Helper"}
MAX_BODY_CHARS = 65_536
ROUTES = []
ids = itertools.count(1000)


def user(login):
    return {
        "login": login,
        "type": "Bot" if login.endswith("[bot]") or login == "Copilot" else "User",
    }


BOT = user("helper[bot]")


class Refusal(Exception):
    def __init__(self, status, message, errors=None, **headers):
        self.status, self.headers = status, headers
        self.body = {"message": message} | ({"errors": errors} if errors else {})


def invalid(message):
    return Refusal(422, "Validation Failed", [{"code": "custom", "message": message}])


def route(method, pattern, *needs):
    return lambda function: ROUTES.append((method, pattern, needs, function)) or function


def checked(body):
    if not body.strip():
        raise invalid("Body cannot be blank")
    if len(body) > MAX_BODY_CHARS:
        raise invalid("Body is too long (maximum is 65536 characters)")
    return body


def listed(items, request):
    """Filtered and sorted as the query asks."""
    query = request.query
    items = [each for each in items if each["updated_at"] >= query.get("since", "")]
    items.sort(key=lambda each: each[f"{query.get('sort', 'created')}_at"])
    return items[:: -1 if query.get("direction") == "desc" else 1]
