# Usage: salnet run all --workflow-profile slurm
# Each rule declares its threads, memory, time and GPUs. docs/clusters.md shows how to override them.
executor: slurm
jobs: 50
latency-wait: 60   # Seconds to wait for another node's output to appear on the shared file system.
retries: 3         # A job that was pre-empted or timed out resumes from its checkpoint.
rerun-incomplete: true
rerun-triggers: mtime  # This disables the other triggers. The Snakefile disables mtime itself.
scheduler: greedy
