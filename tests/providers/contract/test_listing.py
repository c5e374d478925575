import pytest

from agentserve.hosted_providers import BY_PREFIX
from agentserve.providers.listing import list_models
from agentserve.providers.types import ModelError

IN_DATA = {"data": [{"id": "gemini-b"}, {"id": "claude-a"}]}
CHATS = {"supportedGenerationMethods": ["generateContent"]}
PAGES = {
    "anthropic": {"/v1/models?limit=1000": IN_DATA},
    "gemini": {
        "/v1beta/models?pageSize=1000": {
            "models": [{"name": "models/gemini-b", **CHATS}, {"name": "models/embedder"}],
            "nextPageToken": "two",
        },
        "/v1beta/models?pageSize=1000&pageToken=two": {
            "models": [{"name": "models/claude-a", **CHATS}]
        },
    },
    "vertex": {
        f"/v1beta1/publishers/{maker}/models": {
            "publisherModels": [{"name": f"publishers/{maker}/models/{n}"} for n in (name, "other")]
        }
        for maker, name in (("google", "gemini-b"), ("anthropic", "claude-a"))
    },
    "bedrock": {
        "/foundation-models?byOutputModality=TEXT&byInferenceType=ON_DEMAND": {
            "modelSummaries": [{"modelId": "gemini-b"}]
        },
        "/inference-profiles?maxResults=1000": {
            "inferenceProfileSummaries": [{"inferenceProfileId": "claude-a"}]
        },
    },
}


def test_a_providers_models_are_listed_and_a_wrong_key_is_named(host, running_client):
    prefix, (runner, _) = host.vendor.prefix, running_client
    base = host.vendor.path.removesuffix("/responses").removesuffix("/chat/completions")
    host.pages = PAGES.get(prefix, {f"{base}/models": IN_DATA})
    listed = runner.run(list_models(prefix, host.env))
    assert listed == [f"{prefix}:claude-a", f"{prefix}:gemini-b"]

    key_name = BY_PREFIX[prefix].key_name
    with pytest.raises(ModelError, match=f"not valid. Check {key_name}"):
        runner.run(list_models(prefix, host.env | {key_name: "a-wrong-key"}))
