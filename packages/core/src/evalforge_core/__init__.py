"""EvalForge's Python API. Adapters are written with `evalforge_core.kit`."""

lazy from evalforge_core.alignment.subset import Subset
lazy from evalforge_core.api.accept import accept_files
lazy from evalforge_core.api.bisect import bisect_case
lazy from evalforge_core.api.compare import compare_files
lazy from evalforge_core.api.explain import CaseRun, Explanation, explain_case
lazy from evalforge_core.api.gate import gate
lazy from evalforge_core.api.gate_files import gate_files
lazy from evalforge_core.api.history import (
    assess_cases,
    list_recent_runs,
    load_history,
    record_run,
    record_suites,
)
lazy from evalforge_core.api.init import Update, init_files, refresh_files
lazy from evalforge_core.api.inputs import DEFAULT_BASELINE, DEFAULT_POLICY
lazy from evalforge_core.api.rechecks import Rechecks
lazy from evalforge_core.api.run import evaluate_runs, run_gate
lazy from evalforge_core.api.runner import Runner
lazy from evalforge_core.api.stored_options import like_baseline
lazy from evalforge_core.api.suite_config import Suite, load_suites
lazy from evalforge_core.api.suite_updates import accept_suites, init_suites
lazy from evalforge_core.api.suites import gate_suites
lazy from evalforge_core.api.verify import verify
lazy from evalforge_core.baseline.accept import Acceptance, accept
lazy from evalforge_core.baseline.merge import pool
lazy from evalforge_core.baseline.starter import Starter, most_complete, stale_checks, starter
lazy from evalforge_core.comparison.builder import compare_runs
lazy from evalforge_core.errors import EvalForgeError, InputError, PluginError
lazy from evalforge_core.exports.launch import WantedCase
lazy from evalforge_core.history.records import DEFAULT_HISTORY
lazy from evalforge_core.ingest.convert import Conversion, convert, load_run, refuse_unused
lazy from evalforge_core.ingest.details import case_details
lazy from evalforge_core.ingest.directories import runs_in
lazy from evalforge_core.models.artifact import Artifact, Metric, Producer, Run
lazy from evalforge_core.models.baseline import Baseline, BaselineFile
lazy from evalforge_core.models.comparison import SideBySide
lazy from evalforge_core.models.details import CaseDetails
lazy from evalforge_core.models.history import (
    BisectResult,
    CaseHealth,
    CaseTimeline,
    ChangePoint,
    History,
    SuiteHealth,
    Trend,
)
lazy from evalforge_core.models.options import ConvertOptions
lazy from evalforge_core.models.policy import Check, Comparison, Policy
lazy from evalforge_core.models.report import (
    CaseChanges,
    CaseHistory,
    CaseResult,
    CaseScore,
    CheckResult,
    Report,
    Step,
    SuiteResult,
    Summary,
)
lazy from evalforge_core.models.suites import SuitesFile
lazy from evalforge_core.plugins.hookspecs import API_VERSION, Reporter, hookimpl
lazy from evalforge_core.plugins.manager import Plugins
lazy from evalforge_core.policy.defaults import builtin_policy
lazy from evalforge_core.storage.documents import load_report
lazy from evalforge_core.storage.migrations import method_changes
lazy from evalforge_core.storage.policy_file import load_policy
lazy from evalforge_core.text import plain

__version__ = "0.1.0+src"

__all__ = [
    "API_VERSION",
    "DEFAULT_BASELINE",
    "DEFAULT_HISTORY",
    "DEFAULT_POLICY",
    "Acceptance",
    "Artifact",
    "Baseline",
    "BaselineFile",
    "BisectResult",
    "CaseChanges",
    "CaseDetails",
    "CaseHealth",
    "CaseHistory",
    "CaseResult",
    "CaseRun",
    "CaseScore",
    "CaseTimeline",
    "ChangePoint",
    "Check",
    "CheckResult",
    "Comparison",
    "Conversion",
    "ConvertOptions",
    "EvalForgeError",
    "Explanation",
    "History",
    "InputError",
    "Metric",
    "PluginError",
    "Plugins",
    "Policy",
    "Producer",
    "Rechecks",
    "Report",
    "Reporter",
    "Run",
    "Runner",
    "SideBySide",
    "Starter",
    "Step",
    "Subset",
    "Suite",
    "SuiteHealth",
    "SuiteResult",
    "SuitesFile",
    "Summary",
    "Trend",
    "Update",
    "WantedCase",
    "accept",
    "accept_files",
    "accept_suites",
    "assess_cases",
    "bisect_case",
    "builtin_policy",
    "case_details",
    "compare_files",
    "compare_runs",
    "convert",
    "evaluate_runs",
    "explain_case",
    "gate",
    "gate_files",
    "gate_suites",
    "hookimpl",
    "init_files",
    "init_suites",
    "like_baseline",
    "list_recent_runs",
    "load_history",
    "load_policy",
    "load_report",
    "load_run",
    "load_suites",
    "method_changes",
    "most_complete",
    "plain",
    "pool",
    "record_run",
    "record_suites",
    "refresh_files",
    "refuse_unused",
    "run_gate",
    "runs_in",
    "stale_checks",
    "starter",
    "verify",
]
