"""The `Chat` of the `ai` package, as a page would use it."""

from tests.channels_app.browser_clients.conftest import JsClient
from tests.servers import eventually


class Chat(JsClient):
    def say(self, text, **more):
        return self.call("sendMessage", {"text": text, **more})

    def decide(self, tool, approved=True, **more):
        [part] = self.parts(f"tool-{tool}")
        verdict = {"id": part["approval"]["id"], "approved": approved, **more}
        return self.call("addToolApprovalResponse", verdict)

    def parts(self, kind):
        return [part for part in self.state["messages"][-1]["parts"] if part["type"] == kind]

    @property
    def texts(self):
        return [part["text"] for part in self.parts("text")]

    def wait_for_text(self, *texts):
        eventually(lambda: self.look() and self.texts == list(texts))
