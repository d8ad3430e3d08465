# When asked in the console, move the objects that stereo sees out of an area, and wipe it.
launch:
  - arg: {name: area, default: "0.3,-0.14,0.5,0.14", description: "Two corners, as x,y,x,y in metres from the arm's base"}
  - arg: {name: sponge, default: "0.36,0.27", description: "About where the sponge lies, as x,y"}
  - arg: {name: stereo_hz, default: "2", description: "The most pairs to match in a second"}

  - include: {file: $(find-pkg-share robostage)/launch/stereo.launch.yaml}
  - node:
      pkg: robostage
      exec: wipe_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      respawn_max_retries: 5
      on_exit: shutdown
      param:
        - {name: rig, value: $(var rig), type: str}
        - {name: area, value: $(var area), type: str}
        - {name: sponge, value: $(var sponge), type: str}
