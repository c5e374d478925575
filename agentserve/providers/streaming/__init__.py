"""Sends requests to models' servers, and reads their streamed replies."""
