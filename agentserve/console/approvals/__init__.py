"""The pages on which people decide requests for approval."""
