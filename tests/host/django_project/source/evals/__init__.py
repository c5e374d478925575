OWNER = "the team's evals"
