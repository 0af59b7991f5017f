"""The workflow's plan of datasets, runs and tables. This package does not import torch."""

from salnet_train.plan.experiments import create_detector_comparison
from salnet_train.plan.planner import Plan

__all__ = ["Plan", "create_detector_comparison"]
