from kevalcli.core.settings import Settings
from kevalcli.serve.mcp.saving import Saver
from tests.store.rows import MACHINE, row, submission, table


def test_a_config_with_fresh_does_not_make_each_row_drop_the_one_before(tmp_path):
    saver = Saver(Settings(out=str(tmp_path), fresh=True), MACHINE)
    for item in map(submission, "ab"):
        saver.save(item, row(item))
    assert [line["entrant"] for line in table(tmp_path)] == ["a", "b"]
