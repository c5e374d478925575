"""Reads an HTTP request's body into the arguments of a channel's route."""
