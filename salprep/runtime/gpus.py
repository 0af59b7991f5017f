"""Assignment of a separate GPU to each workflow job.

`python -m salprep.runtime.gpus [--local] GPU_COUNT COMMAND...` runs COMMAND with 0 or 1 GPUs.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import gettempdir

_VISIBLE_DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"
# SLURM sets these variables only in a job to which it has allocated a GPU.
_SLURM_GPU_VARIABLES = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")


def list_visible_gpus() -> list[str]:
    """Return the IDs of the GPUs that this process may use, in CUDA_VISIBLE_DEVICES syntax.

    If CUDA_VISIBLE_DEVICES is unset, the IDs come from nvidia-smi. torch is not used, because
    importing torch takes seconds.
    """
    if _VISIBLE_DEVICES_VARIABLE in os.environ:
        gpu_ids = [gpu_id.strip() for gpu_id in os.environ[_VISIBLE_DEVICES_VARIABLE].split(",")]
        return [gpu_id for gpu_id in gpu_ids if gpu_id not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.stdout.split() if result.returncode == 0 else []


def _acquire_gpu(gpu_ids: list[str]) -> str:
    """Lock and return the first of `gpu_ids` that no other job of this user has locked.

    The lock is inherited across `exec`, and is released when the job exits or is killed. If every
    GPU is locked, one of `gpu_ids` is returned without a lock.
    """
    for gpu_id in gpu_ids:
        lock_path = Path(gettempdir(), f"salnet-{os.getuid()}-gpu-{gpu_id.replace('/', '-')}.lock")
        descriptor = os.open(lock_path, os.O_CREAT | os.O_RDONLY, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            continue
        os.set_inheritable(descriptor, True)
        return gpu_id
    # Another workflow has locked every GPU, so this job shares a GPU instead of waiting.
    return gpu_ids[os.getpid() % len(gpu_ids)]


def main() -> None:
    """Set CUDA_VISIBLE_DEVICES, then replace this process with a command.

    The command-line arguments are `[--local] GPU_COUNT COMMAND...`. COMMAND gets no GPU if
    GPU_COUNT is 0, and one GPU for any other GPU_COUNT. A SLURM job that requested a GPU in another
    way, such as with --gres, gets that GPU even if GPU_COUNT is 0. `--local` disables this
    exception, for a whole workflow that runs inside one SLURM allocation.
    """
    is_local = sys.argv[1] == "--local"
    gpu_count, *command = sys.argv[2:] if is_local else sys.argv[1:]
    has_allocated_gpu = not is_local and any(map(os.environ.get, _SLURM_GPU_VARIABLES))
    if gpu_count == "0" and not has_allocated_gpu:
        os.environ[_VISIBLE_DEVICES_VARIABLE] = ""
    elif gpu_ids := list_visible_gpus():
        os.environ[_VISIBLE_DEVICES_VARIABLE] = _acquire_gpu(gpu_ids)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
