"""Generates the manual's reference: `python -P -m agentserve.cli.reference`."""
