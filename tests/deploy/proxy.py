"""nginx as a TLS proxy on loopback, set up as the manual says, with a short timeout."""

import socket
import ssl
from contextlib import contextmanager

import trustme

from tests.deploy.servers import Server, free_ports, program

TIMEOUT_SECONDS = 4
_SETTINGS = """
daemon off; master_process off; pid nginx.pid; events {}
user root;  # ignored for others; its default names a group that Debian lacks
http {
  access_log access.log;
  client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen 127.0.0.1:%d ssl; ssl_certificate site.pem; ssl_certificate_key site.pem;
    proxy_read_timeout %ds;
    location / { proxy_pass %s; }
  }
}
"""


@contextmanager
def tls_proxy(folder, upstream):
    """Yields its URL, and a context that trusts its certificate."""
    (port,), authority, trust = free_ports(1), trustme.CA(), ssl.create_default_context()
    folder.mkdir()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "site.pem"
    )
    authority.configure_trust(trust)
    (folder / "nginx.conf").write_text(_SETTINGS % (port, TIMEOUT_SECONDS, upstream))
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with Server(folder, command) as nginx:
        nginx.wait_until(lambda: _listens(port))
        yield f"https://127.0.0.1:{port}", trust


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
