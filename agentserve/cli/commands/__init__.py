"""The commands, a file for each group. `eval` and `github` have folders beside this one."""
