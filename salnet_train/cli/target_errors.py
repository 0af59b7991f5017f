"""Error messages that suggest valid targets when the workflow is asked for an unknown one."""

import logging
from typing import Any

from salnet_train.plan import Plan
from salnet_train.plan.targets import format_target_suggestions


class UnknownTargetFilter(logging.Filter):
    """Rewrites Snakemake's error for a target that no rule matches.

    The Snakefile is parsed before Snakemake knows the targets, and no hook runs between the
    parsing and the error, so the targets cannot be validated in advance.
    """

    def __init__(self, workflow: Any, plan: Plan) -> None:
        """Create a filter for the Snakefile's `workflow` that suggests targets of `plan`."""
        super().__init__()
        self._workflow = workflow
        self._plan = plan

    def filter(self, record: logging.LogRecord) -> bool:
        """Replace the message of `record` if it reports a missing rule. Keep every record."""
        if getattr(record, "exception", None) == "MissingRuleException":
            dag = self._workflow.dag
            unknown_targets = sorted(
                target for target in dag.targetfiles if not dag.output_index.match_producers(target)
            )
            if unknown_targets:
                suggestions = format_target_suggestions(self._plan, unknown_targets)
                record.msg = f"error: Unknown target: {', '.join(unknown_targets)}\n{suggestions}"
        return True
