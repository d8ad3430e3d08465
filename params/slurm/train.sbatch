#!/bin/bash
# sbatch train.sbatch TAKES POLICY.onnx [OPTIONS]. At its time limit it saves, and goes back in the queue to carry on.
#SBATCH --job-name=robostage
#SBATCH --nodes=1
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

options=()
for word in "${@:3}"; do  # once requeued, it must carry on and not restart
  [[ $word == --restart && ${SLURM_RESTART_COUNT:-0} != 0 ]] || options+=("$word")
done
torchrun --standalone --nproc-per-node "${SLURM_GPUS_ON_NODE:-1}" -m robostage train "$1" --out "$2" --preset gpu "${options[@]}" &
trainer=$!
trap 'kill -TERM $trainer; wait $trainer; scontrol requeue "$SLURM_JOB_ID"' USR1
trap 'kill -TERM $trainer; wait $trainer' TERM
wait $trainer
