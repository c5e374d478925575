"""Jobs for a real cluster. Each first notes its start, with the ids of its processes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def _note(path, **more):
    with Path(path).open("a") as notes:
        notes.write(json.dumps({"worker": os.getpid(), "cluster": os.getpgrp(), **more}) + "\n")


def run_a_program(path):
    command = [sys.executable, "-P", "-c", "print(6 * 7, end=open(0).read())"]
    _note(path, output=subprocess.check_output(command, text=True))


def wait_at_gate(path):
    with subprocess.Popen(["sleep", "100"]) as child:
        _note(path, child=child.pid)
        while not Path(f"{path}.open").exists():
            time.sleep(0.02)
        child.kill()
    Path(f"{path}.done").touch()


def fail(path):
    _note(path)
    print("about to fail")
    raise ValueError("the build broke")


def overrun(path):
    _note(path)
    time.sleep(100)
