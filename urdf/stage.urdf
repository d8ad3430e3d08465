<?xml version="1.0"?>
<!--
  The stage around the arm: a 1.524 x 0.762 m table inside a 2 m frame, with a floodlight.
  The arm's base stands on the table top, which is z = 0.
-->
<robot name="stage">
  <material name="table"><color rgba="0.62 0.47 0.32 1"/></material>
  <material name="frame"><color rgba="0.25 0.26 0.28 1"/></material>
  <material name="floor"><color rgba="0.42 0.43 0.46 1"/></material>
  <material name="lamp"><color rgba="0.9 0.9 0.8 1"/></material>
  <link name="link_base"/>

  <joint name="table_mount" type="fixed">
    <parent link="link_base"/><child link="table"/><origin xyz="0.27 0 0" rpy="0 0 0"/>
  </joint>
  <link name="table">
    <visual><origin xyz="0 0 -0.02"/><geometry><box size="0.762 1.524 0.04"/></geometry><material name="table"/></visual>
    <collision><origin xyz="0 0 -0.02"/><geometry><box size="0.762 1.524 0.04"/></geometry></collision>
    <visual><origin xyz="-0.33 -0.7 -0.395"/><geometry><box size="0.05 0.05 0.71"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="-0.33 0.7 -0.395"/><geometry><box size="0.05 0.05 0.71"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="0.33 -0.7 -0.395"/><geometry><box size="0.05 0.05 0.71"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="0.33 0.7 -0.395"/><geometry><box size="0.05 0.05 0.71"/></geometry><material name="frame"/></visual>
  </link>

  <joint name="frame_mount" type="fixed">
    <parent link="link_base"/><child link="frame"/><origin xyz="0.27 0 -0.75" rpy="0 0 0"/>
  </joint>
  <link name="frame">
    <visual><origin xyz="0 0 -0.01"/><geometry><box size="8 8 0.02"/></geometry><material name="floor"/></visual>
    <visual><origin xyz="-1 -1 1"/><geometry><box size="0.04 0.04 2"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="-1 1 1"/><geometry><box size="0.04 0.04 2"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="1 -1 1"/><geometry><box size="0.04 0.04 2"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="1 1 1"/><geometry><box size="0.04 0.04 2"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="-1 0 2"/><geometry><box size="0.04 2 0.04"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="1 0 2"/><geometry><box size="0.04 2 0.04"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="0 -1 2"/><geometry><box size="2 0.04 0.04"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="0 1 2"/><geometry><box size="2 0.04 0.04"/></geometry><material name="frame"/></visual>
  </link>

  <!-- It shines along its z axis. -->
  <joint name="floodlight_mount" type="fixed">
    <parent link="frame"/><child link="floodlight"/><origin xyz="0.9 0.9 1.9" rpy="0 2.35 -2.356"/>
  </joint>
  <link name="floodlight">
    <visual><origin xyz="0 0 -0.03"/><geometry><box size="0.22 0.3 0.05"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="0 0 0"/><geometry><box size="0.19 0.27 0.01"/></geometry><material name="lamp"/></visual>
  </link>
</robot>
