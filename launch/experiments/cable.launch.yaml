# The cable task, with the fixed-view Diffusion Policy that `robostage table --out table` trains.
launch:
  - arg: {name: rig, default: sim4}
  - arg: {name: task, default: cable}
  - arg: {name: policy, default: table/cable/diffusion-fixed.onnx}
  - arg: {name: out, default: rollouts/cable}

  - include: {file: $(find-pkg-share robostage)/launch/deploy.launch.yaml}
