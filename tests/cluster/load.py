"""The crash test's customers, spread over a cluster's nodes, and the audit of what they got."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from benchmarks.crashes.audit import sessions
from benchmarks.crashes.customers import PATIENCE_SECONDS, Customer
from benchmarks.crashes.till import read_ledger
from tests.servers import eventually, ok

CUSTOMERS = 9


class Balancer(httpx.HTTPTransport):
    """Sends each request to the next node, dead or not. A 503 is tried again, as a failure is."""

    def __init__(self, nodes, first):
        super().__init__(verify=False, limits=httpx.Limits(max_keepalive_connections=0))
        ports = [httpx.URL(node.url).port for node in nodes]
        self._ports = itertools.islice(itertools.cycle(ports), first, None)

    def handle_request(self, request):
        request.url = request.url.copy_with(port=next(self._ports))
        response = super().handle_request(request)
        if response.status_code == 503:
            response.close()
            raise httpx.ConnectError("The node is not ready.")
        return response


class RoamingCustomer(Customer):
    def __init__(self, nodes, name, number, closing_time):
        url = f"{nodes[0].url}/till/v1"
        super().__init__(nodes[0].url, f"{name}{number}", closing_time)
        transport = Balancer(nodes, number)
        headers = {"Authorization": f"Bearer {nodes[0].local_token}"}
        self._http = httpx.Client(
            base_url=url, headers=headers, transport=transport, timeout=PATIENCE_SECONDS
        )


class Load:
    def __init__(self, nodes, name):
        self._closing_time = threading.Event()
        self._customers = [
            RoamingCustomer(nodes, name, number, self._closing_time) for number in range(CUSTOMERS)
        ]

    @property
    def visits(self):
        return [visit for customer in self._customers for visit in customer.sessions]

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(CUSTOMERS) as pool:
            running = [pool.submit(customer.run) for customer in self._customers]
            try:
                yield
            finally:
                self._closing_time.set()
        for customer in running:
            customer.result()

    def goes_on(self):
        """Wait until the customers have been streamed the ends of some more turns."""

        def ends():
            return sum(e["type"] == "turn.completed" for v in self.visits for e in v.streamed)

        before = ends()
        eventually(lambda: ends() >= before + 4)

    def audit(self, node, ledger, model):
        """Return the sessions' logs, once they are found to fit what was promised and done."""
        till, runs, faults, logs = node.agent("till"), read_ledger(ledger), [], []
        for visit in self.visits:
            events = till.get(f"/session/{visit.session_id}/events", params={"format": "json"})
            logs.append(ok(events)["events"])
            faults += [
                (visit.session_id, *f) for f in sessions.faults_of(visit, logs[-1], runs, model)
            ]
        assert faults == []
        return logs
