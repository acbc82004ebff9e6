"""Build for a verdict: into the target's environment, with no repaired and labelled wheel."""

from collections.abc import Iterable
from dataclasses import dataclass

from patchq.build import incremental
from patchq.build.identity import build_inputs, configuration_id
from patchq.build.pipeline import begin, project_folder, write_info
from patchq.build.workspace import Workspace
from patchq.files import digest_of
from patchq.json_state import read_state, write_state
from patchq.stack.store.objects import Store


@dataclass(frozen=True)
class _LastBuild:
    tree: str


def build_quickly(workspace: Workspace, suspects: Iterable[bytes] = ()) -> None:
    """Build `build.project`, and install it with the tests' requirements. `suspects` are as for `rebuild`."""
    project_dir, inputs = project_folder(workspace), build_inputs(workspace)
    requires, stamp = workspace.project.config.test.requires, workspace.folder / "quick.json"
    mark = f"quick {digest_of(inputs, configuration_id(workspace), requires)}"
    write_info(workspace)
    begin(workspace)
    last = read_state(stamp, _LastBuild)
    can_go_on = last and workspace.environment.holds(mark) and _is_incremental(workspace, last.tree)
    if can_go_on and (steps := incremental.read_steps(workspace)):
        workspace.reporter.step(f"Building for {workspace.options.target} (log: {workspace.log})")
        incremental.rebuild(workspace, steps, suspects)
        return

    from patchq.build.wheel import plain_wheel  # late, as the build front end is slow to load

    stamp.unlink(missing_ok=True)
    with plain_wheel(workspace, project_dir, inputs) as wheel:
        workspace.environment.unpack_wheel(wheel, [*workspace.toolchain.dependencies, *requires], mark)
    write_state(stamp, _LastBuild(workspace.source.tree))


def _is_incremental(workspace: Workspace, last_tree: str) -> bool:
    """Whether CMake alone can bring the backend's last build, which was of that tree, up to date."""
    if not workspace.project.config.build.incremental:
        return False
    store = Store(workspace.source.path / ".git")
    return last_tree in store.repository and incremental.only_sources_differ(store, last_tree, workspace.source.tree)
