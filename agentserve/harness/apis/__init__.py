"""REST APIs as tools: reading an OpenAPI document, and calling its operations."""
