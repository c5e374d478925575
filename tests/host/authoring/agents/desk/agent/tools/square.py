import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from agentserve import tool


def _square(number):
    return number * number


@tool(effect="read")
def square(number: int, method: str) -> int:
    """Square a number in a worker process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(_square, number).result()
