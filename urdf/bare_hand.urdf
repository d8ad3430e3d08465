<?xml version="1.0"?>
<!-- What the twin's bare hand touches things with: a thumb and a finger that float freely. Its looks are drawn apart. -->
<robot name="bare_hand">
  <link name="link_base"/>
  <joint name="x" type="prismatic">
    <parent link="link_base"/><child link="link_x"/><axis xyz="1 0 0"/><limit lower="-3" upper="3" velocity="3" effort="40"/>
  </joint>
  <link name="link_x"><inertial><mass value="0.1"/><inertia ixx="1e-4" ixy="0" ixz="0" iyy="1e-4" iyz="0" izz="1e-4"/></inertial></link>
  <joint name="y" type="prismatic">
    <parent link="link_x"/><child link="link_y"/><axis xyz="0 1 0"/><limit lower="-3" upper="3" velocity="3" effort="40"/>
  </joint>
  <link name="link_y"><inertial><mass value="0.1"/><inertia ixx="1e-4" ixy="0" ixz="0" iyy="1e-4" iyz="0" izz="1e-4"/></inertial></link>
  <joint name="z" type="prismatic">
    <parent link="link_y"/><child link="link_z"/><axis xyz="0 0 1"/><limit lower="-3" upper="3" velocity="3" effort="40"/>
  </joint>
  <link name="link_z"><inertial><mass value="0.1"/><inertia ixx="1e-4" ixy="0" ixz="0" iyy="1e-4" iyz="0" izz="1e-4"/></inertial></link>
  <joint name="yaw" type="revolute">
    <parent link="link_z"/><child link="link_yaw"/><axis xyz="0 0 1"/><limit lower="-3" upper="3" velocity="3" effort="40"/>
  </joint>
  <link name="link_yaw"><inertial><mass value="0.1"/><inertia ixx="1e-4" ixy="0" ixz="0" iyy="1e-4" iyz="0" izz="1e-4"/></inertial></link>
  <joint name="pitch" type="revolute">
    <parent link="link_yaw"/><child link="link_pitch"/><axis xyz="0 1 0"/><limit lower="-3" upper="3" velocity="3" effort="40"/>
  </joint>
  <link name="link_pitch"><inertial><mass value="0.1"/><inertia ixx="1e-4" ixy="0" ixz="0" iyy="1e-4" iyz="0" izz="1e-4"/></inertial></link>
  <joint name="roll" type="revolute">
    <parent link="link_pitch"/><child link="link_roll"/><axis xyz="1 0 0"/><limit lower="-3" upper="3" velocity="3" effort="40"/>
  </joint>
  <link name="link_roll"><inertial><mass value="0.1"/><inertia ixx="1e-4" ixy="0" ixz="0" iyy="1e-4" iyz="0" izz="1e-4"/></inertial></link>
  <joint name="tcp_mount" type="fixed">
    <parent link="link_roll"/><child link="link_tcp"/><origin rpy="3.14159265 0 0"/>
  </joint>
  <link name="link_tcp"/>
  <joint name="gripper" type="prismatic">
    <parent link="link_tcp"/><child link="link_opening"/><axis xyz="0 1 0"/><limit lower="0" upper="0.085" velocity="0.3" effort="20"/>
  </joint>
  <link name="link_opening"><inertial><mass value="0.001"/><inertia ixx="1e-4" ixy="0" ixz="0" iyy="1e-4" iyz="0" izz="1e-4"/></inertial></link>
  <joint name="index_joint" type="prismatic">
    <parent link="link_tcp"/><child link="index"/><axis xyz="0 1 0"/>
    <limit lower="0" upper="0.0425" velocity="0.15" effort="20"/><mimic joint="gripper" multiplier="0.5"/>
  </joint>
  <link name="index">
    <inertial><mass value="0.05"/><inertia ixx="1e-4" ixy="0" ixz="0" iyy="1e-4" iyz="0" izz="1e-4"/></inertial>
    <collision><origin xyz="0 0.008 -0.015"/><geometry><cylinder radius="0.008" length="0.02"/></geometry></collision>
    <collision><origin xyz="0 0.008 -0.005"/><geometry><sphere radius="0.008"/></geometry></collision>
    <collision><origin xyz="0 0.008 -0.025"/><geometry><sphere radius="0.008"/></geometry></collision>
  </link>
  <joint name="thumb_joint" type="prismatic">
    <parent link="link_tcp"/><child link="thumb"/><axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.0425" velocity="0.15" effort="20"/><mimic joint="gripper" multiplier="0.5"/>
  </joint>
  <link name="thumb">
    <inertial><mass value="0.05"/><inertia ixx="1e-4" ixy="0" ixz="0" iyy="1e-4" iyz="0" izz="1e-4"/></inertial>
    <collision><origin xyz="0 -0.008 -0.015"/><geometry><cylinder radius="0.008" length="0.02"/></geometry></collision>
    <collision><origin xyz="0 -0.008 -0.005"/><geometry><sphere radius="0.008"/></geometry></collision>
    <collision><origin xyz="0 -0.008 -0.025"/><geometry><sphere radius="0.008"/></geometry></collision>
  </link>
</robot>
