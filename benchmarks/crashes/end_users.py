"""Customers who come as end users, send files, and talk until their budget is used up."""

import time

from benchmarks.crashes.customers import Customer
from benchmarks.crashes.evidence import CustomerSession, Probe, files_of

_DAY_SECONDS = 24 * 3600


class EndUsers(Customer):
    """One person after another. A few of the conversations are the backend's own."""

    upload_share = 0.08
    _user = ""

    def _converse(self, session: CustomerSession) -> None:
        if self._chance.random() < 0.15:
            self._headers = self._staff.backend
            return super()._converse(session)
        session.user = self._user = self._user or f"{self._name}u{len(self.sessions)}"
        self._headers = self._staff.acting_for(session.user)
        if self._chance.random() < 0.5:
            issued = self._request("POST", f"/users/{session.user}/token", self._staff.backend, {})
            self._headers = {"Authorization": f"Bearer {issued.raise_for_status().json()['token']}"}
        super()._converse(session)
        if session.session_id:
            self._look_as_someone_else(session)
        if session.refused_at:
            self._user = ""
            self._come_back_over_budget()
        return None

    def _look_as_someone_else(self, session: CustomerSession) -> None:
        others = [each.user for each in self.sessions[-20:] if each.user not in ("", session.user)]
        headers = self._staff.acting_for(self._chance.choice(others or ["newcomer"]))
        files = (f"/files/{file['id']}" for file in files_of(session.streamed))
        for route in (f"/session/{session.session_id}/events", *files):
            status = self._request("GET", route, headers).status_code
            session.probes.append(Probe("data that reached another user", route, status))

    def _come_back_over_budget(self) -> None:
        """Most of those who were refused earlier were so by a server that has died since."""
        earlier = self._chance.choice([each for each in self.sessions if each.refused_at][-10:])
        headers, body = self._staff.acting_for(earlier.user), {"message": "Am I let in again?"}
        # The budget starts again at midnight, which may come while the request is retried.
        if earlier.refused_at[0] // _DAY_SECONDS == (time.time() + 300) // _DAY_SECONDS:
            status = self._request("POST", "/session", headers, body).status_code
            earlier.probes.append(Probe("budgets not held", f"{earlier.user} came back", status))
