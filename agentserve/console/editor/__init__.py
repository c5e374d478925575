"""The editor of a form agent: its draft's tabs, the chat beside them, and Publish."""
