def made(kind, ending=""):
    if kind == "text":
        return "x" * 50_000_000 + ending[::-1]
    return ["twenty characters ok"] * 2_200_000 + [ending[::-1]]
