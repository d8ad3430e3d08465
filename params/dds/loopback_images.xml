<?xml version="1.0" encoding="UTF-8"?>
<!-- loopback.xml with shared memory added, in a segment large enough that no frame is lost. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>loopback</transport_id>
      <type>UDPv4</type>
      <!-- Discovery comes in bursts, and a lost packet costs seconds. The kernel caps this at net.core.rmem_max. -->
      <receiveBufferSize>4194304</receiveBufferSize>
      <maxInitialPeersRange>119</maxInitialPeersRange>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>memory</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="robostage" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>memory</transport_id><transport_id>loopback</transport_id></userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <builtin>
        <!-- A new node often misses the first reply to it. By default it then waits 3 s, and a killed one lingers for 20. -->
        <discovery_config>
          <leaseAnnouncement><sec>1</sec><nanosec>0</nanosec></leaseAnnouncement>
          <leaseDuration><sec>4</sec></leaseDuration>
        </discovery_config>
        <metatrafficUnicastLocatorList>
          <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
        </metatrafficUnicastLocatorList>
        <initialPeersList>
          <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
        </initialPeersList>
      </builtin>
    </rtps>
  </participant>
  <!-- A message sent as two ends connect is resent after the next heartbeat, which by default is 3 s away. -->
  <data_writer profile_name="robostage_writer" is_default_profile="true">
    <times><heartbeatPeriod><sec>0</sec><nanosec>100000000</nanosec></heartbeatPeriod></times>
  </data_writer>
</profiles>
