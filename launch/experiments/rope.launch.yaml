# The rope task, with the fixed-view Diffusion Policy that `robostage table --out table` trains.
launch:
  - arg: {name: policy, default: table/rope/diffusion-fixed.onnx, description: "The policy's file"}

  - include:
      file: $(find-pkg-share robostage)/launch/deploy.launch.yaml
      arg:
        - {name: rig, value: sim4}
        - {name: task, value: rope}
        - {name: out, value: rollouts/rope}
