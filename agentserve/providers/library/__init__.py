"""The formats that pydantic-ai speaks for us: Bedrock's Converse and Gemini's own.

All but `connections` need an extra and take seconds to import, so they are imported on a thread.
"""
