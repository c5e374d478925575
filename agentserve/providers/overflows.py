"""Recognises how servers say that a request is too long, and what size they allow."""

import re

_WORDINGS = (
    r"context[_ ]?(?:length|window)[_ ]?exceeded",  # OpenAI, Groq, Cerebras, LiteLLM, Z.ai
    r"exceed_context_size_error|context size has been exceeded",  # llama.cpp
    r"request_too_large",  # Anthropic
    r"(?:prompt|input)(?: \(\d+ tokens\))?(?: is)? too long",  # Anthropic, Bedrock, Ollama, vLLM
    r"maximum (?:context|prompt) length",  # vLLM, SGLang, OpenRouter, DeepSeek, Mistral, xAI
    # llama.cpp, Ollama, LM Studio, SGLang, Together, OpenAI, Anthropic
    r"(?:exceed(?:s|ed)?|(?:longer|larger|greater) than) "
    r"(?:(?:the|this|model's|available|max|maximum) )*context (?:length|window|size|limit)",
    r"context length (?:of|is) only|context (?:the )?overflows",  # LM Studio, vLLM
    r"longer than the maximum model length",  # vLLM
    r"input length .{0,30}exceeds the maximum",  # SGLang, OpenRouter
    r"`inputs` (?:tokens \+ `max_new_tokens` must be|must have less than)",  # TGI
    r"exceeds the maximum number of tokens",  # Gemini
    r"input tokens exceed the configured limit|reduce the length of the messages",  # OpenAI, Groq
    r"too many input tokens",  # Bedrock
    r"prompt token count of \d+ exceeds",  # GitHub Copilot
    r"exceeded model token limit|total message size \d+ exceeds",  # Moonshot
    r"context window exceeds limit",  # MiniMax
    r"prompt exceeds max length",  # Z.ai
    r"range of input length should be",  # Alibaba
)
_BEFORE_THE_WINDOW = (
    r"maximum (?:context|prompt|model|allowed|allowed input) length (?:is |of |\()",
    r"context (?:size|length) (?:\(|of only |is only )",
    r"tokens allowed \(|\d (?:tokens )?> |must be <= |must have less than ",
    r"(?:token|configured|the) limit(?::| of) |too large for model with |\(i?tpm\): limit ",
)

is_overflow = re.compile("|".join(_WORDINGS)).search
_find_window = re.compile(rf"(?:{'|'.join(_BEFORE_THE_WINDOW)})(\d{{3,9}})\b").search


def stated_window(said: str) -> int | None:
    """Return the tokens that an overflow's message, in lower case, says would have fitted."""
    return int(stated[1]) if (stated := _find_window(said)) else None
