"""Get an archive's file, from a URL or from the user's package index."""

import http.client
import re
import sys
import urllib.request
from pathlib import Path

from patchq.git import user_environment
from patchq.process import log_lines, run_logged
from patchq.reporter import Reporter
from patchq.upstream.source import SourceError

_TIMEOUT_SECONDS = 60


def from_url(url: str, folder: Path, reporter: Reporter) -> Path:
    target = folder / "download"
    with target.open("wb") as sink:
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                total = int(response.headers.get("Content-Length", 0))
                while chunk := response.read(1 << 18):
                    sink.write(chunk)
                    reporter.progress(sink.tell(), total, "bytes")
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise SourceError(str(error)) from None
        if sink.tell() < total:
            raise SourceError(f"the download ended after {sink.tell()} of {total} bytes")
    return target


def from_index(requirement: str, sha256: str, folder: Path, reporter: Reporter) -> Path:
    """pip runs an sdist's build backend to read its metadata, so it is given the hash and checks that first."""
    requirements, log, target = folder / "requirements.txt", folder / "pip.log", folder / "sdist"
    requirements.write_text(f"{requirement} --hash=sha256:{sha256}\n")

    def follow(line: str) -> None:
        if match := re.fullmatch(r"Progress (\d+) of (\d+)", line):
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
