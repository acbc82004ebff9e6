"""Get an archive's file, from a URL or from the user's package index."""

import base64
import http.client
import re
import sys
import urllib.request
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from patchq import limits
from patchq.files import sha256_of
from patchq.git import user_environment
from patchq.process import log_lines, run_logged
from patchq.reporter import Reporter
from patchq.upstream.scratch import scratch_in
from patchq.upstream.source import SourceError
from patchq.urls import split_credentials

_TIMEOUT_SECONDS = 60


def keep(pypi: str, url: str, sha256: str, downloads: Path, reporter: Reporter) -> Path:
    """Download an sdist or a URL, and name the file by its hash. `sha256` is empty where that is not yet known."""
    downloads.mkdir(parents=True, exist_ok=True)
    with scratch_in(downloads) as folder:
        if pypi:
            file = _from_index(pypi, sha256, folder, reporter)
        else:
            file = _from_url(url, folder, reporter)
        return file.replace(downloads / checked_hash(file, sha256))


def checked_hash(file: Path, expected: str) -> str:
    found = sha256_of(file)
    if found != expected and expected:
        raise SourceError(f"its sha256 is {found}, but patchq.toml says {expected}")
    return found


class _Login(urllib.request.BaseHandler):
    """Sends a URL's user and password to its own server, and to no other that a redirect leads to."""

    def __init__(self, url: str, login: str) -> None:
        self._url = url
        self._login = login

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if self._login and urlsplit(request.full_url)[:2] == urlsplit(self._url)[:2]:
            user, _, password = self._login.partition(":")
            token = base64.b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        return request

    https_request = http_request


def _from_url(url: str, folder: Path, reporter: Reporter) -> Path:
    target = folder / "download"
    address, login = split_credentials(url)
    with target.open("wb") as sink:
        try:
            with urllib.request.build_opener(_Login(address, login)).open(
                address, timeout=_TIMEOUT_SECONDS
            ) as response:
                total = int(response.headers.get("Content-Length", 0))
                while chunk := response.read(1 << 18):
                    if max(sink.tell(), total) > limits.ARCHIVE_SIZE.most:
                        raise SourceError(f"it is larger than the limit of {limits.ARCHIVE_SIZE}")
                    sink.write(chunk)
                    reporter.progress(sink.tell(), total, "bytes")
        except (OSError, ValueError, http.client.HTTPException) as error:
            query = address.partition("?")[2]  # an error about the URL's form quotes its path and query
            raise SourceError(str(error).replace(query, "")) from None
        if sink.tell() < total:
            raise SourceError(f"the download ended after {sink.tell()} of {total} bytes")
    return target


def _from_index(requirement: str, sha256: str, folder: Path, reporter: Reporter) -> Path:
    """Download an sdist with pip, which is given any hash to check before it runs the build backend."""
    requirements = folder / "requirements.txt"
    log = folder / "pip.log"
    target = folder / "sdist"
    line = requirement
    if sha256:
        line += f" --hash=sha256:{sha256}"
    requirements.write_text(f"{line}\n")

    def follow(line: str) -> None:
        match = re.fullmatch(r"Progress (\d+) of (\d+)", line)
        if match:
            reporter.progress(int(match[1]), int(match[2]), "bytes")
        else:
            reporter.output(line)

    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-input", "--progress-bar=raw"]
    command += [f"--no-binary={requirement.partition('==')[0]}", "-r", str(requirements), "-d", str(target)]
    if run_logged(command, cwd=folder, env=user_environment(), log=log, on_line=follow):
        lines = [line for line in log_lines(log) if line.strip()]
        first_error = next((i for i, line in enumerate(lines) if line.lower().lstrip().startswith("error")), -5)
        raise SourceError("\n".join(line[:300] for line in lines[first_error:][:15]))
    return next(target.iterdir())
