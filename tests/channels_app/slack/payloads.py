"""Parts of the payloads that the stand-in sends."""

import time

SCOPES = (
    "app_mentions:read assistant:write channels:history channels:read chat:write "
    "files:read files:write groups:history groups:read im:history mpim:history users:read"
)


def control_state(control, entry):
    if "options" in control:
        chosen = [option for option in control["options"] if option["text"]["text"] == entry]
        state = {"selected_option": chosen[0] if entry else control.get("initial_option")}
    else:
        state = {"value": control.get("initial_value") if entry is None else entry or None}
    return {control["action_id"]: {"type": control["type"], **state}}


def located(message, event):
    kind = "im" if message.channel[0] == "D" else "channel"
    return event | {"channel": message.channel, "channel_type": kind, "event_ts": event["ts"]}


def change_of(about, subtype, **fields):
    event = {"type": "message", "subtype": subtype, "hidden": True, "ts": f"{time.time():.6f}"}
    return located(about, event | fields)
