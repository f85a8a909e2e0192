#!/usr/bin/env bash
# Splits `render`, `translate` or `study` over a job array, whose numbers start at 0:
#
#   sbatch --array=0-15 array.sbatch render --cad=parts --out=renders --count=100000
#   sbatch --array=0-3 --gpus=1 array.sbatch translate --model=work --source=renders --out=translated
#
# To repeat a task that failed, submit the whole array again: finished shards return at once.
#SBATCH --job-name=cad2real
#SBATCH --cpus-per-task=8
#SBATCH --requeue
set -euo pipefail

exec cad2real "$@" --shard="$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
