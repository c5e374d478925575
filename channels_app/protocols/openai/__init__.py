"""OpenAI's Chat Completions and Responses APIs, with an agent as the model."""
