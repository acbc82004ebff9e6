"""MkDocs hooks that make a site of pages which are written to be read in the repository."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
DOCS = ROOT / "docs"


def on_config(config: MkDocsConfig) -> None:
    """Make each row of the README's table of pages a section of the navigation."""
    config.nav = [{"Home": "index.md"}]
    manual = README.read_text().partition("\n## Manual\n")[2]
    for section, links in re.findall(r"(?m)^\| (.*?) \| (\[.*) \|$", manual):
        pages = [{title: page} for title, page in re.findall(r"\[(.*?)\]\(docs/(.*?)\)", links)]
        config.nav.append({section: pages})


def on_files(files: Files, config: MkDocsConfig) -> None:
    files.append(File.generated(config, "index.md", abs_src_path=str(README)))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point links at the site's pages. A link to another file of the repository becomes its path."""
    source = Path(page.file.abs_src_path)
    folder_in_site = (DOCS / page.file.src_uri).parent

    def relink(link: re.Match[str]) -> str:
        target = Path(os.path.normpath(source.parent / link["path"]))
        if target == README:
            target = DOCS / "index.md"
        if target.is_relative_to(DOCS):
            return f"[{link['text']}]({os.path.relpath(target, folder_in_site)}{link['anchor']})"
        path = str(target.relative_to(ROOT))
        if link["text"].strip("`") == path:
            return f"`{path}`"
        return f"{link['text']} (`{path}`)"

    return re.sub(r"\[(?P<text>[^][]*)\]\((?!https?:)(?P<path>[^)#\s]+)(?P<anchor>[^)\s]*)\)", relink, markdown)
