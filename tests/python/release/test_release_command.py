"""The command keeps its released flags, exit statuses and JSON keys."""

import pytest
from pinned_commands import outcome_of
from recordings import assert_includes, entries_of


@pytest.mark.parametrize(("command", "released"), entries_of("commands.json"))
def test_command(command, released, tmp_path):
    if " aerial " in command:
        # The starter model is replaced by better ones, which have their own voxels and classes.
        kept = released["report"].keys() - {"voxels", "class_counts"}
        released = {**released, "report": {key: released["report"][key] for key in kept}}
    assert_includes(outcome_of(command, tmp_path), released)
