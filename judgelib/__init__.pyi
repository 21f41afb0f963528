# The public API. `__init__.py` reads this file too; `name as name` is how a stub exports a name.
# ruff: noqa: I001

from judgelib.alerts.drift import Drift as Drift, check_drift as check_drift
from judgelib.alignment.align import align as align, alignment_report as alignment_report
from judgelib.alignment.calibrate import Calibrated as Calibrated, calibrate as calibrate
from judgelib.alignment.report_types import (
    Alignment as Alignment,
    AlignmentReport as AlignmentReport,
    VersionComparison as VersionComparison,
)
from judgelib.config import Config as Config, load_config as load_config
from judgelib.demo.flow import DemoResult as DemoResult, run_demo as run_demo
from judgelib.engine.executors.placement import Placement as Placement
from judgelib.errors import (
    InputError as InputError,
    JudgelibError as JudgelibError,
    Stopped as Stopped,
)
from judgelib.forgetting.forget import Forgetting as Forgetting, forget as forget
from judgelib.labelling.export import export_labels as export_labels
from judgelib.labelling.importing import Imported as Imported, import_labels as import_labels
from judgelib.labelling.retiring import Retired as Retired, retire_labels as retire_labels
from judgelib.labelling.drawing.sampling import (
    AuditSheet as AuditSheet,
    sample_audit as sample_audit,
)
from judgelib.labelling.status import (
    LabelStatus as LabelStatus,
    label_status as label_status,
    refresh_examples as refresh_examples,
)
from judgelib.metrics.explain import Explanation as Explanation, explain as explain
from judgelib.metrics.from_files import count_files as count_files
from judgelib.metrics.published import read_metrics as read_metrics
from judgelib.project.init import init as init
from judgelib.project.proposal import Proposal as Proposal
from judgelib.project.prune import Pruning as Pruning, prune as prune
from judgelib.project.usage import Usage as Usage, store_size as store_size
from judgelib.questions.compare import Difference as Difference, Side as Side, compare as compare
from judgelib.questions.compare_labels import sample_comparison as sample_comparison
from judgelib.questions.check.check import check as check
from judgelib.questions.check.results import (
    BrokenRow as BrokenRow,
    Check as Check,
    CheckFigure as CheckFigure,
)
from judgelib.questions.causes import Cause as Cause
from judgelib.questions.column_values import ColumnValue as ColumnValue
from judgelib.questions.themes import Theme as Theme, ThemeExample as ThemeExample
from judgelib.questions.why import Why as Why, why as why
from judgelib.questions.failures.writing import Failures as Failures, failures as failures
from judgelib.questions.rate import Rate as Rate, rate as rate
from judgelib.report.page import write_report as write_report
from judgelib.runs.nightly import nightly as nightly
from judgelib.runs.plan import Plan as Plan, plan as plan
from judgelib.runs.run import Options as Options, backfill as backfill, run as run
from judgelib.runs.shadow import Comparison as Comparison, compare_shadow as compare_shadow
from judgelib.stats.counts import Confusion as Confusion, Observed as Observed
from judgelib.stats.rate import Estimate as Estimate, estimate_rate as estimate_rate
from judgelib.stats.segments import estimate_segments as estimate_segments
from judgelib.stats.advice import Advice as Advice
from judgelib.store.accuracy import LabelsUsed as LabelsUsed
from judgelib.store.classes import (
    ClassDifferences as ClassDifferences,
    ClassFigure as ClassFigure,
    ClassFigures as ClassFigures,
)
from judgelib.store.misfits import Misfit as Misfit
from judgelib.store.runs import Alert as Alert, DayResult as DayResult, RunRecord as RunRecord
from judgelib.store.warehouse import table_definition as table_definition
from judgelib.web.server import serve as serve

__version__: str
