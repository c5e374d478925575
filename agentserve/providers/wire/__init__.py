"""The request and stream formats of the model APIs."""
