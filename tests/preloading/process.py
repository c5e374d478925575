"""The test's handle on a forked command: the parts of `Popen` that tests use."""

import math
import os
import select
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress


class ForkedProcess:
    def __init__(self, args, report, stdin, stdout, stderr):
        self.args, self.stdin, self.stdout, self.stderr = args, stdin, stdout, stderr
        self.returncode = None
        self._report, self._lock = report, threading.RLock()
        self.pid = int(report.recv(32))

    def poll(self):
        with self._lock:
            if self.returncode is None and self._has_ended():
                with self._report:
                    self.returncode = int(self._report.recv(32))
                    self._report.send(b"\n")
                    self._report.recv(1)  # The socket closes once the process is gone.
            return self.returncode

    def wait(self, timeout=math.inf):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() >= deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def communicate(self, input, timeout):
        with ThreadPoolExecutor(3) as threads, self.stdout, self.stderr:
            threads.submit(self._send, input)
            outputs = [threads.submit(stream.read) for stream in (self.stdout, self.stderr)]
            try:
                self.wait(timeout)
            finally:
                self.kill()
            return tuple(output.result() for output in outputs)

    def send_signal(self, number):
        with self._lock:
            if self.poll() is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _has_ended(self):
        status = select.poll()
        status.register(self._report, select.POLLIN)
        return bool(status.poll(0))

    def _send(self, input):
        with suppress(BrokenPipeError), self.stdin:
            self.stdin.write(input)
