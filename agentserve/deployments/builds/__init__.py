"""The one pipeline that turns a Git ref, an upload or a form into a ready generation."""
