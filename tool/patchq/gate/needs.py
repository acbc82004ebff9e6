"""`Test-Needs:` names components, which must all be present, and targets, of which one must be the current."""

from patchq.build.options import Options
from patchq.config import Config
from patchq.errors import UsageError, suggest
from patchq.series.metadata import Metadata


def check_needs(patch: Metadata, config: Config) -> None:
    for name in patch.needs:
        if name not in config.components and name not in config.targets:
            raise UsageError(
                f"{patch.file} needs `{name}`, but patchq.toml has no [components.{name}] and no [targets.{name}]",
                hint=suggest(name, [*config.components, *config.targets]),
            )
        if name in config.components and name in config.targets:
            raise UsageError(
                f"{patch.file} needs `{name}`, which is both a component and a target",
                hint="Rename one of the two in patchq.toml.",
            )


def unmet_needs(patch: Metadata, config: Config, options: Options) -> str:
    """Say why the patch's tests cannot run with these options, or return "" if they can."""
    targets = [name for name in patch.needs if name in config.targets]
    missing = [f"--target {' or '.join(targets)}"] if targets and options.target not in targets else []
    missing += [f"--with {name}" for name in patch.needs if name not in (*targets, *options.components)]
    return f"needs {' '.join(missing)}" if missing else ""
