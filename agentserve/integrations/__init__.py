"""API clients, payloads and text formats of outside services. None needs Django."""
