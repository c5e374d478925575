"""Recognises how servers say, in lower case, that a model takes no images or cannot read one."""

import re

_FILES = r"(?:image|vision|multi-?modal)"
_NO_ABILITY = (
    rf"(?:not|n't) (?:support|accept|allow|have)\w* (?:\S+ ){{0,3}}['\"`]?{_FILES}",
    rf"{_FILES}\S* (?:\S+ ){{0,3}}(?:not|only) (?:supported|enabled|allowed)",  # OpenAI, llama.cpp
    rf"(?:not an?|non)[ -]{_FILES}",  # vLLM
    rf"no endpoints found that support {_FILES}",  # OpenRouter
    rf"missing data required for {_FILES}",  # Ollama
    r"unknown variant .image_url",  # DeepSeek
    r"content.? must be a string",  # Groq
    r"text-only",
)
_BAD_FILE = r"(?:failed|unable|could not) (?:to )?(?:load|process|decode) (?:the |input )?image"

lacks_the_ability = re.compile("|".join(_NO_ABILITY)).search
is_file_refusal = re.compile("|".join([*_NO_ABILITY, _BAD_FILE])).search
