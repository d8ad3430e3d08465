# The bottle task, with the fixed-view Diffusion Policy that `robostage table --out table` trains.
launch:
  - arg: {name: rig, default: sim4}
  - arg: {name: task, default: bottle}
  - arg: {name: policy, default: table/bottle/diffusion-fixed.onnx}
  - arg: {name: out, default: rollouts/bottle}

  - include: {file: $(find-pkg-share robostage)/launch/deploy.launch.yaml}
