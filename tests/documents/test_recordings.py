import asyncio

import pytest

from agentserve import Model
from agentserve.providers.client import ModelClient
from agentserve.providers.files.withheld_files import label
from agentserve.providers.recordings.format import RecordedSession
from agentserve.providers.recordings.recorder import AttemptRecorder, RecorderOptions
from agentserve.providers.types import ModelError, ModelFile, Request, UserMessage
from agentserve.testing import ScriptedModel, say
from sessions.ids import new_id

BLIND = Model("chat:scripted", images=False)


def ask(recorder, digest, env):
    """Return the id that the file has in this run, and the reply."""
    file = ModelFile(new_id("file"), "a.png", "image/png", 3, 9, digest, base64="Y29udGVudA==")
    request = Request("", [UserMessage(label(file.name, file.id), (file,))])

    async def run():
        client = recorder.client(models := ModelClient(), BLIND, "session")
        try:
            return await client.complete(BLIND, request, env, lambda part: None)
        finally:
            await models.aclose()

    return file.id, asyncio.run(run())


def test_a_recording_knows_a_file_by_its_digest_and_replays_what_was_withheld():
    recorder = AttemptRecorder(RecorderOptions())
    with ScriptedModel(say("I cannot see.")) as model:
        ask(recorder, "red", model.env)
    saved = recorder.outcome.recorded[0].model_dump_json()
    assert "Y29udGVudA" not in saved
    options = RecorderOptions(play=[RecordedSession.model_validate_json(saved)])

    file_id, reply = ask(AttemptRecorder(options), "red", {})
    assert [(each.file_id, each.code) for each in reply.withheld] == [(file_id, "no_vision")]
    with pytest.raises(ModelError, match="blue"):
        ask(AttemptRecorder(options), "blue", {})
