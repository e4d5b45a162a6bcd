"""A relay to the API server or the engine, whose connections a test can cut."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, connect):
        self._connect, self._open = connect, []
        self.away = False
        """While it is, each new connection is closed at once."""
        self.cut_after_bytes = []
        """Each cuts one connection that has carried that much, either way."""

    def cut_all(self):
        for end in self._open[:]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def serve(self, listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], self._connect()
                self._open += ends
                if self.away:
                    self.cut_all()
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        carried = 0
        with suppress(OSError):
            while chunk := source.recv(1 << 18):
                carried += len(chunk)
                if self.cut_after_bytes and carried > self.cut_after_bytes[0]:
                    self.cut_after_bytes.pop(0)
                    break
                sink.sendall(chunk)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@contextmanager
def relayed(tool):
    server = urlsplit(tool.cluster.client.configuration.host)
    relay = Relay(lambda: socket.create_connection((server.hostname, server.port or 443)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay.serve, args=[listener], daemon=True).start()
        address = f"https://127.0.0.1:{listener.getsockname()[1]}{server.path}"
        kubeconfig = tool.cluster.kubeconfig_for(server=address, **{"tls-server-name": server.hostname})
        (tool.folder / "relayed").write_text(json.dumps(kubeconfig))
        tool.env["KUBECONFIG"] = str(tool.folder / "relayed")
        yield relay
        listener.shutdown(socket.SHUT_RDWR)
