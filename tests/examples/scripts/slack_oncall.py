from agentserve.testing import call, calls, say


def first_look(playbook, signal, host, minutes, reply):
    return [
        call("skill", name=playbook),
        call("measure", signal=signal, host=host),
        call("check_again", minutes=minutes, what=f"{signal} on {host}"),
        say(f"Playbook {playbook}: {reply} I will look again in {minutes} minutes."),
    ]


RECHECK = calls(
    call("measure", signal="disk", host="db-10"),
    call("check_again", minutes=5, what="disk on db-10"),
)
REPLIES = {
    "db-1:": [
        *first_look("disk-full", "disk", "db-1", 15, "/data is 94.3% full. Find what grew."),
        call("measure", signal="disk", host="db-1"),
        say("/data is down to 62.5%, which is healthy."),
    ],
    "db-10:": [
        *first_look("disk-full", "disk", "db-10", 5, "/data is 99.1% full. Act now."),
        *[RECHECK, say("Still 99.1%.")] * 5,
        RECHECK,
        say("Still 99.1%, and that was my last check. Someone must take over."),
    ],
    "web-2": first_look("memory-pressure", "memory", "web-2:9100", 10, "96.4% is in use."),
    "api-3": first_look("target-down", "down", "api-3", 5, "every job is down. Try its console."),
    "cache-9": first_look("disk-full", "disk", "cache-9", 15, "it reports no data. Look at it."),
    "stop checking": [call("stop_checking"), say("I have stopped checking.")],
    "CertificateExpiresSoon": [say("There is no playbook for this, so a person must look.")],
}
