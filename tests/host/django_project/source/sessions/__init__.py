OWNER = "the team's sessions"
