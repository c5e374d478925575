import multiprocessing

from agentserve import tool


def talk():
    for _ in range(20):
        print("x" * 20_000)


@tool(effect="read")
def fork() -> list[int]:
    """Print from several forks at once."""
    forks = [multiprocessing.get_context("fork").Process(target=talk) for _ in range(3)]
    for each in forks:
        each.start()
    for each in forks:
        each.join()
    return [each.exitcode for each in forks]
