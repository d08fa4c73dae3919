"""The maximum sizes of input. docs/inputs.md lists them."""

from evalforge_core.errors import InputError

MIB = 2**20

EXPORT_BYTES = 4096 * MIB
ARTIFACT_BYTES = 1024 * MIB
PIPED_BYTES = 1024 * MIB
POLICY_BYTES = 1 * MIB
ROW_BYTES = 128 * MIB
EXPANSION_RATIO = 500
EXPANSION_ALLOWANCE = 64 * MIB
WORKBOOK_BYTES = 1024 * MIB
SHEET_CELLS = 20_000_000
NESTING = 100
YAML_NODES = 200_000
METRICS = 2_000
SCORE_CELLS = 100_000_000
SLICES = 1_000
LABEL_CHARACTERS = 200
DETAIL_CHARACTERS = 2_000
DETAIL_ITEMS = 10
# Sums of squares stay finite below this.
SCORE_MAGNITUDE = 1e100


def validate_score_count(metric_count: int, row_count: int) -> None:
    if metric_count > METRICS or metric_count * row_count > SCORE_CELLS:
        raise InputError(
            f"it is past the limit of {METRICS:,} metrics or {SCORE_CELLS:,} scores",
            fix="use fixed metric names, not one for each case",
        )


def format_size(size: int) -> str:
    return f"{size // MIB:,} MiB"
