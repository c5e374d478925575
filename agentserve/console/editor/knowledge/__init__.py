"""The pages on which documents are uploaded, looked into and searched."""
