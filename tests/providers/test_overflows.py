"""Each server's way of saying that a request is too long."""

import json

import pytest

TOO_LARGE = "Request too large for m in organization o on {}: Limit 8192, Requested 9000."
TPM = TOO_LARGE.format("tokens per min (TPM)")
OVERFLOWS = {
    "Ollama cloud": (400, "prompt too long; exceeded max context length by 808 tokens", None),
    "Ollama": (400, "the prompt is longer than the context length currently available", None),
    "Ollama runner": (400, "the input length exceeds the context length", None),
    "llama.cpp": (
        500,
        "input (9000 tokens) is larger than the max context size (8192 tokens)",
        8192,
    ),
    "vLLM": (400, "However, the model's context length is only 8192 tokens", 8192),
    "vLLM engine": (400, "The prompt is longer than the maximum model length of 8192.", 8192),
    "SGLang": (400, "The input is longer than the model's context length (8192 tokens).", 8192),
    "SGLang scheduler": (
        400,
        "Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens).",
        8192,
    ),
    "LM Studio": (400, "the model is loaded with context length of only 8192 tokens", 8192),
    "LM Studio, older": (400, "the initial prompt is greater than the context length", None),
    "TGI": (422, "`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000", 8192),
    "TGI input": (422, "`inputs` must have less than 8192 tokens. Given: 9000", 8192),
    "LiteLLM": (400, "litellm.ContextWindowExceededError: no model is large enough", None),
    "OpenRouter": (400, "Input length 9000 exceeds the maximum allowed input length of 8192", 8192),
    "Groq": (400, "Please reduce the length of the messages or completion.", None),
    "Groq allowance": (413, TOO_LARGE.format("tokens per minute (TPM)"), 8192),
    "OpenAI allowance": (429, TPM, 8192),
    "OpenAI input": (400, "Input tokens exceed the configured limit of 8192 tokens.", 8192),
    "Mistral": (400, "too large for model with 8192 maximum context length", 8192),
    "Bedrock": (400, "Input is too long for requested model.", None),
    "Copilot": (400, "prompt token count of 9000 exceeds the limit of 8192", 8192),
    "Moonshot": (400, "Your request exceeded model token limit: 8192 (requested: 9000)", 8192),
    "MiniMax": (400, "invalid params, context window exceeds limit", None),
}


def refusal(talk, verbatim, status, error):
    verbatim.add(json.dumps({"error": error}).encode(), status, "application/json")
    return talk("chat:m", verbatim.env | {"AGENTSERVE_MODEL_RETRIES": "0"}).error()


@pytest.mark.parametrize("server", OVERFLOWS)
def test_an_overflow_is_recognised_with_its_window(talk, verbatim, server):
    status, message, window = OVERFLOWS[server]
    code = "rate_limit_exceeded" if "allowance" in server else None
    error = refusal(talk, verbatim, status, {"message": message, "code": code})
    assert (error.code, error.window) == ("context_overflow", window)


def test_an_overflow_is_seen_through_a_gateway_and_inside_a_stream(talk, verbatim):
    raw = json.dumps({"message": "prompt is too long: 9000 tokens > 8192 maximum"})
    wrapped = {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}
    assert refusal(talk, verbatim, 400, wrapped).window == 8192
    verbatim.add_events({"error": {"message": OVERFLOWS["TGI"][1], "http_status_code": 422}})
    assert talk("chat:m", verbatim.env).error().window == 8192


@pytest.mark.parametrize(
    ("status", "message", "code"),
    [
        (
            429,
            "Rate limit reached (TPM): Limit 8192, Used 8000, Requested 900",
            "model_rate_limited",
        ),
        (429, "Too many tokens, please wait before trying again.", "model_rate_limited"),
        (429, TOO_LARGE.format("output tokens per minute (OTPM)"), "model_rate_limited"),
        (400, "Invalid 'user': string too long.", "model_error"),
        (500, "context deadline exceeded", "model_unavailable"),
    ],
)
def test_what_a_shorter_history_would_not_cure_is_no_overflow(
    talk, verbatim, status, message, code
):
    assert refusal(talk, verbatim, status, {"message": message}).code == code
