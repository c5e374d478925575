"""The editor's tab for REST APIs."""
