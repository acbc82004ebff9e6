"""Get an archive's file, from a URL or from the user's package index."""

import http.client
import re
import sys
import urllib.request
from pathlib import Path

from patchq import limits
from patchq.files import sha256_of
from patchq.git import user_environment
from patchq.process import log_lines, run_logged
from patchq.reporter import Reporter
from patchq.upstream.scratch import scratch_in
from patchq.upstream.source import SourceError

_TIMEOUT_SECONDS = 60


def keep(pypi: str, url: str, sha256: str, downloads: Path, reporter: Reporter) -> Path:
    """Download an sdist or a URL, and name the file by its hash. `sha256` is empty where that is not yet known."""
    downloads.mkdir(parents=True, exist_ok=True)
    with scratch_in(downloads) as folder:
        file = _from_index(pypi, sha256, folder, reporter) if pypi else _from_url(url, folder, reporter)
        return file.replace(downloads / checked_hash(file, sha256))


def checked_hash(file: Path, expected: str) -> str:
    if (found := sha256_of(file)) != expected and expected:
        raise SourceError(f"its sha256 is {found}, but patchq.toml says {expected}")
    return found


def _from_url(url: str, folder: Path, reporter: Reporter) -> Path:
    target = folder / "download"
    with target.open("wb") as sink:
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                total = int(response.headers.get("Content-Length", 0))
                while chunk := response.read(1 << 18):
                    if max(sink.tell(), total) > limits.ARCHIVE_SIZE.most:
                        raise SourceError(f"it is larger than the limit of {limits.ARCHIVE_SIZE}")
                    sink.write(chunk)
                    reporter.progress(sink.tell(), total, "bytes")
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise SourceError(str(error)) from None
        if sink.tell() < total:
            raise SourceError(f"the download ended after {sink.tell()} of {total} bytes")
    return target


def _from_index(requirement: str, sha256: str, folder: Path, reporter: Reporter) -> Path:
    """pip runs an sdist's build backend to read its metadata, so it is given any hash to check first."""
    requirements, log, target = folder / "requirements.txt", folder / "pip.log", folder / "sdist"
    requirements.write_text(f"{requirement} --hash=sha256:{sha256}\n" if sha256 else f"{requirement}\n")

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
