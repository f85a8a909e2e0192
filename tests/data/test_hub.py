"""Weights are fetched from a stand-in for the hub, which notes what it is sent."""

import http.server
import os
import subprocess
import sys
import threading

import pytest

FETCH = "from cad2real.data.hub import weights_file; print(weights_file('owner/model').read_text())"


@pytest.mark.parametrize("settings", [{}, {"HF_HUB_ETAG_TIMEOUT": "1500000000"}], ids=["plain", "for a mirror"])
def test_a_fetch_sends_no_token_and_no_telemetry(tmp_path, settings):
    requests = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.path, str(self.headers).lower()))
            self.send_response(200)
            for header in (("X-Repo-Commit", "a" * 40), ("ETag", '"1"'), ("Content-Length", "7")):
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"weights")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://localhost:{server.server_port}", "no_proxy": "localhost"}
        environment |= {"HF_HOME": str(tmp_path), "HF_TOKEN": "hf_secret"} | settings
        printed = subprocess.check_output([sys.executable, "-P", "-c", FETCH], env=environment, text=True)
        server.shutdown()
    assert (printed.strip(), {path.rpartition("/")[2] for path, _ in requests}) == ("weights", {"model.safetensors"})
    assert not [word for _, sent in requests for word in ("secret", "authorization", "torch", "agent/") if word in sent]
