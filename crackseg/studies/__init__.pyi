from .dashboard import Dashboard as Dashboard
from .dashboard import publish_dashboard as publish_dashboard
from .report import Report as Report
from .report import write_report as write_report
from .runner import StudyResult as StudyResult
from .runner import run_study as run_study
from .table_formats import format_markdown as format_markdown
