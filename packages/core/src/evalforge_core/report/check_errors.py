"""The message and suggested fix for each kind of check error."""

from string import Formatter
from typing import Any

from evalforge_core.alignment.check_error import CheckError
from evalforge_core.engine.verdicts import Verdict
from evalforge_core.flags import Flag
from evalforge_core.models.policy import Check
from evalforge_core.text import counted, number, quote, quote_all, suggest

_MISMATCH = "{field} mismatch: the candidate has {candidate:q} and the baseline {baseline:q}."
_ACCEPT = "If that is intended, accept the run"
_DIRECTION = f"Say which way is better with {{metric:higher_flag}} or `{Flag.LOWER}`."
_CHANGED = "{metric:q} has the %s {candidate:q} in the candidate and {baseline:q} in the baseline. "

_TEMPLATES = {
    "requires_baseline": f"The policy requires the baseline's {{names}}. Pass {Flag.BASELINE}.",
    "no_identity": "The {role} has no {field}. State it in its metadata, or convert it with "
    "{field:flag}.",
    "identity_changed": f"{_MISMATCH} {_ACCEPT}.",
    "identity_contradicted": "{field} mismatch: the runs state the same one, but their cases "
    "differ in it.",
    "no_producer_name": "The producer name is blank or unknown. State it.",
    "no_producer_version": "The producer version is blank or unknown. Convert with "
    f"{Flag.PRODUCER_VERSION}.",
    "producer_changed": _MISMATCH,
    "mismatch": f"{_MISMATCH} Accept the run, or set comparison.allow_mismatch to compare "
    "them anyway.",
    "no_such_value": "No case has {key:q} = {value:q}.{near:hint}",
    "no_such_variant": "No variant is named {name:q}.{near:hint}",
    "no_such_slice": "The cases have no slice {key:q}.{near:hint} Use {key:slice_flag}.",
    "unsliced_baseline": "Some of the baseline's cases are gone, and it does not say which slice "
    "they were in. Convert the baseline with {key:slice_flag}.",
    "no_such_metric": "The {role} has no metric {metric:q}.{near:hint}",
    "metric_changed": "The {role} has no metric {metric:q}. If it was added, dropped or rescaled "
    "on purpose, update the baseline and policy.",
    "unmeasured": "{metric:q} is unmeasured in the {role}: {reason:q}.",
    "unmeasured_variant": "{metric:q} is unmeasured for this variant.",
    "does_not_apply": "No case of the {role} here has {metric:q}.",
    "not_as_pinned": "The check requires the {key} {wanted:q}, but {metric:q} has {found:q}.",
    "unit_changed": _CHANGED % "unit" + "Use one unit.",
    "direction_changed": _CHANGED % "direction" + _DIRECTION,
    "needs_direction": "{op} needs a direction. " + _DIRECTION,
    "no_direction": f"Its direction is unknown. {_DIRECTION} If it is no score, name those that "
    f"are with `{Flag.METRIC}`.",
    "needs_baseline": f"{{op}} needs a baseline. Pass {Flag.BASELINE}.",
    "needs_cases": "{key} needs per-case evidence, and the {role} has no cases for {metric:q}. "
    "Gate the evaluator's export, or remove {key}.",
    "position": "{text}",
    "variants_unclear": "It is unclear which of {candidate:all} takes the place of the baseline's "
    "{baseline:all}. Keep a variant's name, or change one at a time.",
    "off_scale": "{metric:q} has the value {value:g}, outside its scale of {low:g} to {high:g}. "
    "Correct the score, or accept the run if the scale changed.",
    "new_scale": "{metric:q} reaches only {value:g}, and the baseline's scale is {low:g} to "
    "{high:g}. If the scale changed, or the gain is real, accept the run.",
    "not_pass_fail": "{stat} needs a pass or fail for each repeat, and {metric:q} has grades.",
    "few_repeats": "{stat} needs more repeats: a case of the {role} has only {count}.",
    "missing": "{metric:q} is missing for {count:cases}, which could hide a failure. Run the "
    "evaluation again.",
    "unscored": "More cases lack a score than is usual for the baseline. Run the evaluation again.",
    "changed": f"Cases of the baseline are gone, edited or scored differently. {_ACCEPT}.",
    "unsettled": "Cases broke, and the recheck that could have cleared them failed.",
    "overflow": "The difference overflows. Rescale the metric.",
    "others_missing": "With the other metrics' missing scores at their worst, the checks would "
    "block together. Score those cases again, or set max_missing on their checks.",
    "all_absent": f"The candidate lacks all {{count:cases}} here. {_ACCEPT}.",
    "all_unscored": "No case has a score ({count:cases} missing), which max_missing cannot excuse.",
    "ids_differ": "No cases pair. The runs identify their cases differently. Export and convert "
    "them alike.",
    "all_rescored": "No cases pair. The assertions, judge or threshold changed (metric_version) "
    f"for the baseline's {{count:cases}}. {_ACCEPT}.",
    "all_gone": "No cases pair. The baseline's {count:cases} are gone or edited "
    f"(dataset_fingerprint). {_ACCEPT}; if inputs vary from run to run, use {Flag.ID_COLUMN}.",
    "all_missing": "No cases pair. The candidate's scores for {count:cases} are missing. Run the "
    "evaluation again.",
}


class _MessageFormatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        match format_spec:
            case "q":
                return quote(value)
            case "all":
                return quote_all(value)
            case "g":
                return number(value)
            case "cases":
                return counted(value, "case")
            case "hint":
                return f" {suggest(*value)}" if value else ""
            case "flag":
                return Flag[value.upper()]
            case "higher_flag":
                return quote(f"{Flag.HIGHER} {value}")
            case "slice_flag":
                return quote(f"{Flag.SLICE_BY} {value}")
        return str(value)


def format_check_error(error: CheckError, check: Check) -> str:
    template = _TEMPLATES[error.kind]
    return _MessageFormatter().format(template, metric=check.metric, op=check.op, **error.facts)


def list_check_errors(verdict: Verdict) -> tuple[CheckError, ...]:
    """Return the errors of `verdict`, except those for too many unscored or changed cases."""
    if verdict.error == "missing" and verdict.measurement.scores:
        return (CheckError("missing", count=verdict.measurement.scores.missing_count),)
    return (
        (CheckError("no_direction"),)
        if verdict.error == "no_direction"
        else verdict.measurement.errors
    )
