# The bottle task, with the fixed-view Diffusion Policy that `robostage table --out table` trains.
launch:
  - arg: {name: policy, default: table/bottle/diffusion-fixed.onnx, description: "The policy's file"}

  - include:
      file: $(find-pkg-share robostage)/launch/deploy.launch.yaml
      arg:
        - {name: rig, value: sim4}
        - {name: task, value: bottle}
        - {name: out, value: rollouts/bottle}
