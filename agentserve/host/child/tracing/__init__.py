"""The OpenTelemetry spans that a tool starts."""
