"""A URL's credentials reach its own server, and nothing else: no other server, no output and no log."""

import base64
import http.server
import threading
from contextlib import ExitStack

import pytest

from patchq.urls import without_credentials
from support.queue import git

SECRET = "MADE-UP"


@pytest.fixture
def serve(queue):
    """Starts a server of upstream's archive. Returns its address, and the logins that it has been sent."""
    with ExitStack() as stack:

        def start(login=None, redirects=()):
            logins = []

            class Handler(http.server.BaseHTTPRequestHandler):
                def do_GET(self):
                    logins.append(base64.b64decode(self.headers.get("Authorization", "")[6:]).decode())
                    status = 401 if login and logins[-1] != login else 302 if self.path in redirects else 200
                    self.send_response(status)
                    if status == 302:
                        self.send_header("Location", redirects[self.path])
                    self.end_headers()
                    if status == 200:
                        self.wfile.write(git(queue.upstream, "archive", "--prefix=e/", "HEAD"))

            server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return f"127.0.0.1:{server.server_port}", logins

        yield start


def run_in_secret(queue, *args, **options):
    result = queue.run(*args, **options)
    assert SECRET not in result.stdout + result.stderr
    return result


@pytest.mark.parametrize(
    ("written", "login"),
    [
        (f"user:{SECRET}",) * 2,
        (SECRET, f"{SECRET}:"),
        (f"a%40b:x%2F{SECRET}", f"a@b:x/{SECRET}"),
        (f"u:x/{SECRET}",) * 2,
    ],
)
def test_they_are_sent_and_never_shown(queue, serve, tmp_path, written, login):
    address, logins = serve(login)
    run_in_secret(queue, "rebase", "--archive", f"http://{written}@{address}/e.tar?signature={SECRET}")
    elsewhere = {"PATCHQ_CACHE": str(tmp_path / "empty")}
    run_in_secret(queue, "check", "--verbose", "--save", "report.json", env=elsewhere)
    run_in_secret(queue, "status", "--json")
    assert logins == [login] * 2
    assert "e.tar" in run_in_secret(queue, "rebase", queue.advance_upstream({"new": "x\n"})).stderr
    assert not any(
        SECRET.encode() in file.read_bytes() for file in [*tmp_path.rglob("*.log"), queue.root / "report.json"]
    )


@pytest.mark.parametrize("rest", ["/e.tar", f"/a b?key={SECRET}", "x/e.tar"])
def test_an_error_does_not_show_them(queue, serve, rest):
    address, _ = serve("another:login")
    run_in_secret(queue, "rebase", "--archive", f"http://user:{SECRET}@{address}{rest}", code=3)


def test_a_redirect_takes_them_only_to_the_same_server(queue, serve):
    other, seen_by_other = serve()
    address, seen = serve(f"user:{SECRET}", {"/first": "/second", "/second": f"http://{other}/e.tar"})
    run_in_secret(queue, "rebase", "--archive", f"http://user:{SECRET}@{address}/first")
    assert (seen, seen_by_other) == ([f"user:{SECRET}"] * 2, [""])


@pytest.mark.parametrize(
    "url", ["https://example.com/@scope/a.tgz", "http://example.com:80/a@1.zip", "http://[::1]/@a"]
)
def test_an_at_sign_in_a_path_is_no_login(url):
    assert without_credentials(url) == url
