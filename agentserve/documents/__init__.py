"""Reads images and documents that came from outside, each in a child process with limits."""
