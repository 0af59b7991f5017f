# Saliency-guided few-shot learning. config/config.yaml lists the settings and their defaults.
#
# Each rule's parameter `artifact` names the stage and the settings in the key of its outputs. That
# key alone decides whether a job does any work. See docs/architecture.md.


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/resources.smk"
include: "workflow/rules/detectors.smk"
include: "workflow/rules/prepare.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        bind_plan(get_default_targets),
