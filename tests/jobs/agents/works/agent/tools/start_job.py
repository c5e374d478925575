from agentserve import jobs, tool
from tests.jobs import sample_jobs


@tool
def start_job(name: str, args: list[str], timeout: int = 60) -> str:
    """Queue one of the tests' jobs."""
    return jobs.enqueue(getattr(sample_jobs, name), *args, timeout=timeout)
