"""One reader for each format. Only the child process imports them."""
