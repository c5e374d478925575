"""What the server's `Project` holds in place of an author's tools and functions."""
