import os

import pytest

from tests.support.cases import CASES, true_verdict


@pytest.mark.real_releases
def test_a_real_crash_is_bisected_to_the_release_that_fixed_it(cli):
    case = "foreach_add_list_lengths"
    bounds = ["--bad", "2.1.0", "--good", "2.1.2", "--stop-at", "release"]
    store = {"MPSREPRO_HOME": os.environ.get("MPSREPRO_HOME", cli.home)}  # It may have them already.
    answer = cli("bisect", CASES / f"{case}.py", *bounds, "--fresh", "--json", env=store).json
    assert (answer["status"], answer["direction"]) == ("found", "fix")
    assert [answer[side]["version"].partition("+")[0] for side in ("before", "after")] == ["2.1.0", "2.1.1"]
    assert all(
        trial["verdict"] == true_verdict(case, trial["build"]["version"]) for trial in answer["trials"]
    )
