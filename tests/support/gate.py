"""A queue with a build and tests that are shell scripts, so that many proofs take little time."""

from html.parser import HTMLParser

from support.queue import NUMBERS, Queue, git, write

# The build notes what it was given, outside the project, and fails on a source that asks for it.
BUILD = """
echo built >> ../builds
cd "$PATCHQ_SOURCE"
if [ -e uses ]; then test -e "$(cat uses)" || { echo "uses:1: error: nothing defines it"; exit 1; }; fi
"""
TABLES = '[build]\ncommand = "sh build.sh"\n[test]\ncommand = "sh {tests}"\n'
# Text that means something in each report format.
MARKUP_SUBJECT = "<img src=x> a|b `c` & [d](e) @f {{ g }}"
MARKUP_LOG = r"printf '</pre><script>alert(1)</script>]]>\n::error::forged\n\033[31mred\033[0m \001\000\377\n'"


def message(*trailers, subject="Change"):
    return f"{subject}\n\nWithout it, something goes wrong.\n\n" + "\n".join([*trailers, "Upstream-Status: Pending\n"])


def numbers(**lines):
    """numbers.txt with some lines replaced: `numbers(_5="five")`."""
    text = NUMBERS.decode()
    for name, line in lines.items():
        text = text.replace(f"line {name[1:]}\n", f"{line}\n")
    return {"numbers.txt": text}


class Gated(Queue):
    def __init__(self, folder, **options):
        super().__init__(folder, **options)
        self._builds = folder / "builds"
        write(self.root, {"build.sh": BUILD})
        self.configure(TABLES)

    def fix(self, name, files, script, *trailers, subject="Change"):
        """A patch, and a test that runs `script` in the source."""
        test = f"tests/{name.partition('-')[2]}.sh"
        write(self.root, {test: f'cd "$PATCHQ_SOURCE"\n{script}\n'})
        return self.add(name, files, message(f"Test: {test}", *trailers, subject=subject))

    def prove(self, *args, code=0, **options):
        """Each patch's entry by its name."""
        report = self.json("check", "--prove", *args, code=code, **options)
        return {patch["file"].partition("-")[2].removesuffix(".patch"): patch for patch in report["patches"]}

    def verdicts(self, *args, **options):
        return {name: patch["verdict"] for name, patch in self.prove(*args, **options).items()}

    def findings(self, *args, code=0):
        return [(f["rule"], f["level"], f["file"]) for f in self.json("check", *args, code=code)["findings"]]

    def builds(self):
        """How many there were since the last call."""
        count = len(self._builds.read_text().split()) if self._builds.exists() else 0
        self._builds.unlink(missing_ok=True)
        return count

    def commit_project(self):
        write(self.root, {".gitignore": "/vendor\n"})
        git(self.root, "init", "--quiet")
        git(self.root, "add", "--all")
        git(self.root, "commit", "--quiet", "--message=All")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for name, value in attributes if name in ("href", "src")}
        self.ids |= {f"#{value}" for name, value in attributes if name == "id"}

    def handle_data(self, data):
        self.text += data
