<?xml version="1.0"?>
<!--
  UFACTORY xArm6 with its parallel gripper, in primitives.

  Joint origins, masses and the enclosing capsules are computed from xarm_ros2's xarm_description
  (BSD-3-Clause, Copyright 2018 UFACTORY Inc.). Joint limits are those of xarm-python-sdk for model 1305 and later.
  Inertias are those of even solids within the capsules. A capsule is a cylinder with a sphere on each end.
-->
<robot name="xarm6">
  <material name="shell"><color rgba="0.92 0.92 0.93 1"/></material>
  <material name="steel"><color rgba="0.6 0.62 0.65 1"/></material>
  <material name="black"><color rgba="0.13 0.13 0.15 1"/></material>

  <link name="link_base">
    <inertial><origin xyz="-0.006 0.002 0.059"/><mass value="2.7"/><inertia ixx="0.008154" ixy="0.00005" ixz="-0.000612" iyy="0.00825" iyz="0.000158" izz="0.005401"/></inertial>
    <visual><origin xyz="0 0 0.006"/><geometry><cylinder radius="0.063" length="0.012"/></geometry><material name="steel"/></visual>
    <visual><origin xyz="0 0 0.0835"/><geometry><cylinder radius="0.05" length="0.143"/></geometry><material name="shell"/></visual>
    <collision><origin xyz="-0.0066 0.00155 0.059" rpy="0 2.91956 2.9075"/><geometry><cylinder radius="0.083" length="0.06069"/></geometry></collision>
    <collision><origin xyz="-0.0001 0 0.0886"/><geometry><sphere radius="0.083"/></geometry></collision>
    <collision><origin xyz="-0.0131 0.0031 0.0294"/><geometry><sphere radius="0.083"/></geometry></collision>
  </link>

  <joint name="joint1" type="revolute">
    <parent link="link_base"/><child link="link1"/><origin xyz="0 0 0.267" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-6.283185" upper="6.283185" velocity="3.14" effort="50"/>
  </joint>
  <link name="link1">
    <inertial><origin xyz="0 0.008 -0.028"/><mass value="2.16"/><inertia ixx="0.005733" ixy="0.000016" ixz="0.000023" iyy="0.005614" iyz="-0.000601" izz="0.003729"/></inertial>
    <visual><origin xyz="0 0 -0.065"/><geometry><cylinder radius="0.048" length="0.09"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0.0075 0" rpy="0 1.5708 1.5708"/><geometry><cylinder radius="0.048" length="0.105"/></geometry><material name="shell"/></visual>
    <collision><origin xyz="0 0.00835 -0.02915" rpy="0 2.86261 -1.5708"/><geometry><cylinder radius="0.076" length="0.06064"/></geometry></collision>
    <collision><origin xyz="0 0.0167 0"/><geometry><sphere radius="0.076"/></geometry></collision>
    <collision><origin xyz="0 0 -0.0583"/><geometry><sphere radius="0.076"/></geometry></collision>
  </link>

  <joint name="joint2" type="revolute">
    <parent link="link1"/><child link="link2"/><origin xyz="0 0 0" rpy="-1.5708 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.042035" upper="2.024581" velocity="3.14" effort="50"/>
  </joint>
  <link name="link2">
    <inertial><origin xyz="0.016 -0.173 0.024"/><mass value="1.71"/><inertia ixx="0.020248" ixy="0.002805" ixz="0.0007" iyy="0.006407" iyz="-0.005359" izz="0.018206"/></inertial>
    <visual><origin xyz="0 0 0.0935"/><geometry><cylinder radius="0.044" length="0.063"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 -0.045 0.0885" rpy="0 1.64842 -1.5708"/><geometry><cylinder radius="0.036" length="0.09027"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 -0.105 0.045" rpy="0 2.63449 -1.5708"/><geometry><cylinder radius="0.036" length="0.10296"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.004 -0.17 -0.0025" rpy="0 1.6206 -1.49097"/><geometry><cylinder radius="0.038" length="0.10044"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.03075 -0.24725 -0.005" rpy="0 1.5708 -1.02252"/><geometry><cylinder radius="0.038" length="0.0873"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.0535 -0.2845 -0.0075"/><geometry><cylinder radius="0.044" length="0.085"/></geometry><material name="shell"/></visual>
    <collision><origin xyz="0.0298 -0.24875 -0.0056" rpy="0 1.4404 -1.02976"/><geometry><cylinder radius="0.081" length="0.0846"/></geometry></collision>
    <collision><origin xyz="0.0082 -0.2128 -0.0111"/><geometry><sphere radius="0.081"/></geometry></collision>
    <collision><origin xyz="0.0514 -0.2847 -0.0001"/><geometry><sphere radius="0.081"/></geometry></collision>
    <collision><origin xyz="-0.00005 -0.10135 0.0508" rpy="0 2.69662 -1.57349"/><geometry><cylinder radius="0.068" length="0.08619"/></geometry></collision>
    <collision><origin xyz="0 -0.0828 0.0897"/><geometry><sphere radius="0.068"/></geometry></collision>
    <collision><origin xyz="-0.0001 -0.1199 0.0119"/><geometry><sphere radius="0.068"/></geometry></collision>
    <collision><origin xyz="-0.0002 -0.0154 0.09145" rpy="0 1.19088 -1.58378"/><geometry><cylinder radius="0.054" length="0.03317"/></geometry></collision>
    <collision><origin xyz="0 0 0.0853"/><geometry><sphere radius="0.054"/></geometry></collision>
    <collision><origin xyz="-0.0004 -0.0308 0.0976"/><geometry><sphere radius="0.054"/></geometry></collision>
  </link>

  <joint name="joint3" type="revolute">
    <parent link="link2"/><child link="link3"/><origin xyz="0.0535 -0.2845 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-3.822271" upper="0.174532" velocity="3.14" effort="32"/>
  </joint>
  <link name="link3">
    <inertial><origin xyz="0.05 0.073 0.046"/><mass value="1.384"/><inertia ixx="0.005202" ixy="-0.001435" ixz="0.000899" iyy="0.004187" iyz="0.001145" izz="0.005746"/></inertial>
    <visual><origin xyz="0 0 0.066"/><geometry><cylinder radius="0.038" length="0.058"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.02 0.035 0.064" rpy="0 1.6697 1.05165"/><geometry><cylinder radius="0.03" length="0.08102"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.05625 0.086 0.032" rpy="0 2.35533 0.8461"/><geometry><cylinder radius="0.03" length="0.09059"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.0775 0.1315 0" rpy="0 1.5708 1.5708"/><geometry><cylinder radius="0.036" length="0.073"/></geometry><material name="shell"/></visual>
    <collision><origin xyz="0.01505 0.0009 0.07345" rpy="0 1.2667 0.2192"/><geometry><cylinder radius="0.049" length="0.04241"/></geometry></collision>
    <collision><origin xyz="-0.0047 -0.0035 0.0671"/><geometry><sphere radius="0.049"/></geometry></collision>
    <collision><origin xyz="0.0348 0.0053 0.0798"/><geometry><sphere radius="0.049"/></geometry></collision>
    <collision><origin xyz="0.0524 0.07685 0.04525" rpy="0 2.11184 0.60371"/><geometry><cylinder radius="0.076" length="0.08446"/></geometry></collision>
    <collision><origin xyz="0.0226 0.0563 0.067"/><geometry><sphere radius="0.076"/></geometry></collision>
    <collision><origin xyz="0.0822 0.0974 0.0235"/><geometry><sphere radius="0.076"/></geometry></collision>
    <collision><origin xyz="0.07725 0.1405 0.02145" rpy="0 0.25616 -1.65098"/><geometry><cylinder radius="0.049" length="0.04435"/></geometry></collision>
    <collision><origin xyz="0.0777 0.1461 0"/><geometry><sphere radius="0.049"/></geometry></collision>
    <collision><origin xyz="0.0768 0.1349 0.0429"/><geometry><sphere radius="0.049"/></geometry></collision>
  </link>

  <joint name="joint4" type="revolute">
    <parent link="link3"/><child link="link4"/><origin xyz="0.0775 0.3425 0" rpy="-1.5708 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-6.283185" upper="6.283185" velocity="3.14" effort="32"/>
  </joint>
  <link name="link4">
    <inertial><origin xyz="0 0.035 -0.081"/><mass value="1.115"/><inertia ixx="0.005444" ixy="0.000008" ixz="-0.000026" iyy="0.004936" iyz="-0.000927" izz="0.001319"/></inertial>
    <visual><origin xyz="0 0 -0.149"/><geometry><cylinder radius="0.036" length="0.048"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0.0275 -0.115" rpy="0 0.83298 1.5708"/><geometry><cylinder radius="0.027" length="0.07433"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0.055 -0.05"/><geometry><cylinder radius="0.024" length="0.1"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0.05 0" rpy="0 1.5708 1.5708"/><geometry><cylinder radius="0.033" length="0.044"/></geometry><material name="shell"/></visual>
    <collision><origin xyz="-0.00005 0.0269 -0.1301" rpy="0 0.69596 1.57266"/><geometry><cylinder radius="0.049" length="0.08392"/></geometry></collision>
    <collision><origin xyz="0 0 -0.1623"/><geometry><sphere radius="0.049"/></geometry></collision>
    <collision><origin xyz="-0.0001 0.0538 -0.0979"/><geometry><sphere radius="0.049"/></geometry></collision>
    <collision><origin xyz="-0.00005 0.04685 -0.0197" rpy="0 2.73582 1.57645"/><geometry><cylinder radius="0.051" length="0.04484"/></geometry></collision>
    <collision><origin xyz="0 0.038 0.0009"/><geometry><sphere radius="0.051"/></geometry></collision>
    <collision><origin xyz="-0.0001 0.0557 -0.0403"/><geometry><sphere radius="0.051"/></geometry></collision>
  </link>

  <joint name="joint5" type="revolute">
    <parent link="link4"/><child link="link5"/><origin xyz="0 0 0" rpy="1.5708 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-1.692969" upper="3.141593" velocity="3.14" effort="32"/>
  </joint>
  <link name="link5">
    <inertial><origin xyz="0.049 0.009 0.009"/><mass value="1.275"/><inertia ixx="0.001577" ixy="-0.000303" ixz="0.00025" iyy="0.002622" iyz="0.000118" izz="0.002551"/></inertial>
    <visual><origin xyz="0 0 0.001"/><geometry><cylinder radius="0.032" length="0.052"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.038 0 0.003" rpy="0 1.5708 0"/><geometry><cylinder radius="0.028" length="0.076"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.076 0.019 0" rpy="0 1.5708 1.5708"/><geometry><cylinder radius="0.037" length="0.094"/></geometry><material name="shell"/></visual>
    <collision><origin xyz="-0.00045 -0.0004 0.01525" rpy="0 3.09477 0.72664"/><geometry><cylinder radius="0.042" length="0.02573"/></geometry></collision>
    <collision><origin xyz="-0.0009 -0.0008 0.0281"/><geometry><sphere radius="0.042"/></geometry></collision>
    <collision><origin xyz="0 0 0.0024"/><geometry><sphere radius="0.042"/></geometry></collision>
    <collision><origin xyz="0.0639 0.01145 0.00765" rpy="0 2.06002 0.56966"/><geometry><cylinder radius="0.063" length="0.03256"/></geometry></collision>
    <collision><origin xyz="0.0518 0.0037 0.0153"/><geometry><sphere radius="0.063"/></geometry></collision>
    <collision><origin xyz="0.076 0.0192 0"/><geometry><sphere radius="0.063"/></geometry></collision>
  </link>

  <joint name="joint6" type="revolute">
    <parent link="link5"/><child link="link6"/><origin xyz="0.076 0.097 0" rpy="-1.5708 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-6.283185" upper="6.283185" velocity="3.14" effort="20"/>
  </joint>
  <link name="link6">
    <inertial><origin xyz="0 -0.007 -0.018"/><mass value="0.1096"/><inertia ixx="0.000064" ixy="0" ixz="0" iyy="0.000052" iyz="0" izz="0.000066"/></inertial>
    <visual><origin xyz="0 0 -0.015"/><geometry><cylinder radius="0.037" length="0.03"/></geometry><material name="steel"/></visual>
    <collision><origin xyz="0.00005 -0.00685 -0.01785" rpy="0 1.5489 1.5781"/><geometry><cylinder radius="0.042" length="0.0137"/></geometry></collision>
    <collision><origin xyz="0.0001 -0.0137 -0.018"/><geometry><sphere radius="0.042"/></geometry></collision>
    <collision><origin xyz="0 0 -0.0177"/><geometry><sphere radius="0.042"/></geometry></collision>
  </link>

  <!-- The real fingers swing on linkages. Here they slide, and with the capsules they enclose the whole swing. -->
  <joint name="gripper_mount" type="fixed">
    <parent link="link6"/><child link="link_gripper"/><origin xyz="0 0 0" rpy="0 0 0"/>
  </joint>
  <link name="link_gripper">
    <inertial><origin xyz="-0.003 0 0.057"/><mass value="0.651"/><inertia ixx="0.000898" ixy="-0.000005" ixz="0.000003" iyy="0.000888" iyz="0.000004" izz="0.000591"/></inertial>
    <visual><origin xyz="0 0 0.025"/><geometry><cylinder radius="0.037" length="0.05"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0 0.075"/><geometry><box size="0.06 0.09 0.05"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0 0.106"/><geometry><box size="0.034 0.112 0.012"/></geometry><material name="black"/></visual>
    <collision><origin xyz="-0.00365 0 0.0568" rpy="0 3.11753 0"/><geometry><cylinder radius="0.057" length="0.03741"/></geometry></collision>
    <collision><origin xyz="-0.0041 0 0.0755"/><geometry><sphere radius="0.057"/></geometry></collision>
    <collision><origin xyz="-0.0032 0 0.0381"/><geometry><sphere radius="0.057"/></geometry></collision>
    <collision><origin xyz="0 0.0422 0.0845" rpy="0 0.31787 -1.5708"/><geometry><cylinder radius="0.043" length="0.03263"/></geometry></collision>
    <collision><origin xyz="0 0.0473 0.069"/><geometry><sphere radius="0.043"/></geometry></collision>
    <collision><origin xyz="0 0.0371 0.1"/><geometry><sphere radius="0.043"/></geometry></collision>
    <collision><origin xyz="0 -0.042 0.0847" rpy="0 0.32175 1.5708"/><geometry><cylinder radius="0.043" length="0.03226"/></geometry></collision>
    <collision><origin xyz="0 -0.0471 0.0694"/><geometry><sphere radius="0.043"/></geometry></collision>
    <collision><origin xyz="0 -0.0369 0.1"/><geometry><sphere radius="0.043"/></geometry></collision>
  </link>
  <joint name="tcp_mount" type="fixed">
    <parent link="link_gripper"/><child link="link_tcp"/><origin xyz="0 0 0.172" rpy="0 0 0"/>
  </joint>
  <link name="link_tcp"/>
  <!-- The gap between the pads, in metres. Each finger moves by half of it. -->
  <joint name="gripper" type="prismatic">
    <parent link="link_gripper"/><child link="link_opening"/><origin xyz="0 0 0" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="0.085" velocity="0.15" effort="20"/>
  </joint>
  <link name="link_opening">
    <inertial><mass value="0.0001"/><inertia ixx="1e-8" ixy="0" ixz="0" iyy="1e-8" iyz="0" izz="1e-8"/></inertial>
  </link>
  <joint name="left_finger_joint" type="prismatic">
    <parent link="link_gripper"/><child link="left_finger"/><origin xyz="0 0 0" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="0.0425" velocity="0.075" effort="20"/><mimic joint="gripper" multiplier="0.5"/>
  </joint>
  <link name="left_finger">
    <inertial><origin xyz="0 0.007 0.143"/><mass value="0.05"/><inertia ixx="0.000017" ixy="0" ixz="0" iyy="0.000021" iyz="0" izz="0.000005"/></inertial>
    <visual><origin xyz="0 0.008 0.14355"/><geometry><box size="0.032 0.016 0.0631"/></geometry><material name="black"/></visual>
    <collision><origin xyz="0 0.008 0.14355"/><geometry><box size="0.032 0.016 0.0631"/></geometry></collision>
  </link>
  <joint name="right_finger_joint" type="prismatic">
    <parent link="link_gripper"/><child link="right_finger"/><origin xyz="0 0 0" rpy="0 0 0"/>
    <axis xyz="0 -1 0"/><limit lower="0" upper="0.0425" velocity="0.075" effort="20"/><mimic joint="gripper" multiplier="0.5"/>
  </joint>
  <link name="right_finger">
    <inertial><origin xyz="0 -0.007 0.143"/><mass value="0.05"/><inertia ixx="0.000017" ixy="0" ixz="0" iyy="0.000021" iyz="0" izz="0.000005"/></inertial>
    <visual><origin xyz="0 -0.008 0.14355"/><geometry><box size="0.032 0.016 0.0631"/></geometry><material name="black"/></visual>
    <collision><origin xyz="0 -0.008 0.14355"/><geometry><box size="0.032 0.016 0.0631"/></geometry></collision>
  </link>
</robot>
