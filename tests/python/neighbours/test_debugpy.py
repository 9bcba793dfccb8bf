"""The real debugpy, driven through the Debug Adapter Protocol on its adapter's stdio."""

import json
import subprocess
import sys
import threading

import pytest

SCRIPT = """\
import pyhook
def work(x):
    doubled = x * 2
    return doubled
compiler = lambda frame: pyhook.Entry(lambda x: "compiled", []) if frame.function is plain else None
plain = work
{way}
results = work(21), "debugger" in pyhook.explain(work).details
print(results)
"""


class Client:
    def __init__(self, adapter):
        self.adapter = adapter
        self.sent = 0

    def send(self, command, **arguments):
        self.sent += 1
        request = {"seq": self.sent, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(request).encode()
        self.adapter.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.adapter.stdin.flush()

    def wait_for(self, name):
        while True:
            length = int(self.adapter.stdout.readline().split(b":")[1])
            message = json.loads(self.adapter.stdout.read(length + 2))
            if name in (message.get("event"), message.get("command")):
                return message.get("body")
            assert message.get("event") != "terminated"

    def ask(self, command, **arguments):
        self.send(command, **arguments)
        return self.wait_for(command)

    def stop_and_evaluate(self, expression):
        thread = self.wait_for("stopped")["threadId"]
        frame = self.ask("stackTrace", threadId=thread)["stackFrames"][0]
        result = self.ask("evaluate", expression=expression, frameId=frame["id"])["result"]
        self.send("continue", threadId=thread)
        return frame["line"], result


@pytest.fixture
def client():
    command = [sys.executable, "-m", "debugpy.adapter"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as adapter:
        watchdog = threading.Timer(180, adapter.kill)
        watchdog.start()
        yield Client(adapter)
        watchdog.cancel()


@pytest.mark.parametrize(
    "way", ["work = pyhook.accelerate(work, backend=compiler)", "pyhook.enable(compiler)"]
)
def test_a_breakpoint_in_a_compiled_function_is_reached(client, tmp_path, way):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT.format(way=way))
    client.ask("initialize", adapterID="test")
    client.send("launch", program=str(script), python=sys.executable, console="internalConsole")
    client.wait_for("initialized")
    lines = [{"line": 4}, {"line": 9}]
    client.ask("setBreakpoints", source={"path": str(script)}, breakpoints=lines)
    client.send("configurationDone")
    assert client.stop_and_evaluate("doubled") == (4, "42")
    assert client.stop_and_evaluate("results") == (9, "(42, True)")
    assert client.wait_for("exited")["exitCode"] == 0
