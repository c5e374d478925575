"""What a caller can do to a session. The API, the pages and the channels all call these."""
