"""Traces and metrics over OTLP, and the figures at /metrics. All are readings of the log.

Only `pipeline`, `tool_spans` and `instruments` import OpenTelemetry, and only an agent that sends
telemetry has them imported.
"""
