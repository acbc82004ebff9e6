"""The credentials in a URL: to send them, and to keep them out of what is printed."""

import re

# A password may have a slash that nobody escaped. It then follows a colon that no port number does.
_USER_INFO = re.compile(r"(?<=://)([^/\s]*|[^/:\s\[]*:(?!\d*/)\S*)@")
_QUERY = re.compile(r"""(://[^?\n"']*)\?[^\n"']*""")


def split_credentials(url: str) -> tuple[str, str]:
    """Return the URL without its `USER:PASSWORD`, and that part as it is written."""
    match = _USER_INFO.search(url)
    if match:
        return url[: match.start()] + url[match.end() :], match[1]
    return url, ""


def without_credentials(text: str) -> str:
    """Take user, password and query out of each URL in the text. A signed link has its secret in the query."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))
