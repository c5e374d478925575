"""GitHub's REST API, credentials, webhook payloads and Markdown."""
