"""Who is calling and what they may do: callers, tokens, job tokens and the audit trail."""
