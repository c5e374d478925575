"""The background job that turns documents into passages, keywords and vectors."""
