"""The commands of docs/accept.md and docs/suites.md, each block in its own pull request."""

from itertools import count
from pathlib import Path

from support.docs import ACCEPT_GUIDE, SUITES_PAGE, assert_console_block_matches, read_code_blocks
from support.team import write_reruns, write_results


def test_baseline_guide_commands_match_documented_output(cli, repository):
    write_reruns()
    write_results("better.csv", fixed=[30])
    write_results("fewer.csv", fixed=[30], omitted=[8])
    write_results("worse.csv", fixed=[30], failing=range(4))
    Path("evalforge.yaml").write_text(read_code_blocks(SUITES_PAGE, "yaml")[0])
    latencies = count(100)

    def call(*arguments):
        latency = next(latencies)  # Each command gets fresh results.
        for path in ("out/support.csv", "out/search-1.csv"):
            write_results(path, flaky=(), latency_ms=latency)
        return cli(*arguments)

    blocks = read_code_blocks(ACCEPT_GUIDE, "console") + read_code_blocks(SUITES_PAGE, "console")
    for index, block in enumerate(blocks):
        assert_console_block_matches(block, call)
        # The first baseline and the fix are merged; the other changes are not.
        repository.commit() if index == 0 else repository("restore", ".")
