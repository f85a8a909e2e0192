#!/usr/bin/env bash
# Trains a translator on every GPU of every node. Its arguments are those of `cad2real train`:
#
#   sbatch --nodes=2 --gpus-per-node=4 train.sbatch --config=default_gpu8 --source=renders --real=photos --workdir=work
#
# The folders must be on a shared file system. A job that ended early resumes when it is submitted again.
#SBATCH --job-name=cad2real
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --signal=TERM@300
#SBATCH --requeue
set -euo pipefail

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
# shellcheck disable=SC2016 # each task expands its own number
srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  bash -c 'exec cad2real train --process="$SLURM_PROCID/$SLURM_NTASKS" "$@"' train \
  --coordinator="$first_node:$((20000 + SLURM_JOB_ID % 10000))" "$@"
