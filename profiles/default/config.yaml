cores: all
rerun-incomplete: true
rerun-triggers: mtime  # This disables the other triggers. The Snakefile disables mtime itself.
scheduler: greedy  # With few, long jobs, the ILP scheduler saves less time than its start-up takes.
