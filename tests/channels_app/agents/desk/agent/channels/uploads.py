import hashlib

from pydantic import BaseModel

from agentserve import Channel, hmac_auth

channel = Channel(auth=hmac_auth(secret="TICKETS_SECRET", header="X-Proof"))


class Upload(BaseModel):
    caption: str = ""
    photo: bytes | None = None
    pages: list[bytes] = []


def _described(value):
    if isinstance(value, list):
        return [_described(each) for each in value]
    return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else value


@channel.post("/typed")
def typed(body: Upload):
    return {name: _described(value) for name, value in body}


@channel.post("/untyped")
def untyped(body: dict):
    return {name: _described(value) for name, value in body.items()}


@channel.post("/whole")
def whole(ctx, body: bytes):
    return {"body": _described(body), "sent": _described(ctx.request.raw_body)}


@channel.post("/by-hand")
def by_hand(ctx):
    return {"length": len(ctx.request.json())}


@channel.post("/text")
async def whole_text(body: str):
    return {"text": body}
