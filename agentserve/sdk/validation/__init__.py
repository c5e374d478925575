"""Checks of what authors declare: names, URLs, domains, cron expressions and outputs."""
