"""A stand-in for SteamVR that answers with the SDK's own structures."""

import json
import random
from pathlib import Path

import numpy as np
import openvr


class Device:
    def __init__(self, serial, kind=openvr.TrackedDeviceClass_Controller):
        self.serial, self.kind = serial, kind
        self.connected, self.valid, self.result, self.jitter_m = True, True, openvr.TrackingResult_Running_OK, 2e-5
        self.matrix = np.eye(4)[:3].tolist()
        self.pressed, self.trigger, self.pad = 0, 0.0, (0.0, 0.0)


class FakeSystem:
    def __init__(self, devices):
        self.devices, self.events, self.pulses, self.quit_acknowledged = devices, [], [], False

    def getTrackedDeviceClass(self, index):
        return self.devices[index].kind if index in self.devices else openvr.TrackedDeviceClass_Invalid

    def isTrackedDeviceConnected(self, index):
        return index in self.devices and self.devices[index].connected

    def getStringTrackedDeviceProperty(self, index, name):
        assert name == openvr.Prop_SerialNumber_String
        return self.devices[index].serial

    def getDeviceToAbsoluteTrackingPose(self, origin, predicted_s, poses):
        assert (origin, predicted_s, type(poses[0])) == (openvr.TrackingUniverseStanding, 0, openvr.TrackedDevicePose_t)
        for index, pose in enumerate(poses):
            device = self.devices.get(index)
            pose.bDeviceIsConnected = self.isTrackedDeviceConnected(index)
            if device:
                pose.bPoseIsValid, pose.eTrackingResult = device.valid, device.result
                for row, column in np.ndindex(3, 4):
                    jitter = random.gauss(0, device.jitter_m) * (column == 3)
                    pose.mDeviceToAbsoluteTracking[row][column] = device.matrix[row][column] + jitter
        return poses

    def getControllerState(self, index):
        state = openvr.VRControllerState_t()
        if device := self.devices.get(index):
            state.ulButtonPressed, state.rAxis[1].x = device.pressed, device.trigger
            state.rAxis[0].x, state.rAxis[0].y = device.pad
        return self.isTrackedDeviceConnected(index), state

    def pollNextEvent(self, event):
        assert isinstance(event, openvr.VREvent_t)
        if self.events:
            event.eventType = self.events.pop(0)
            return True
        return False

    def triggerHapticPulse(self, index, axis, microseconds):
        self.pulses.append((index, microseconds))

    def acknowledgeQuit_Exiting(self):
        self.quit_acknowledged = True


class PuppetSystem(FakeSystem):
    """For a node in another process: its one controller does what a JSON file says, and its pulses go to a file."""

    def __init__(self, path):
        super().__init__({3: Device("LHR-1234")})
        self.path = Path(path)

    def pollNextEvent(self, event):
        vars(self.devices[3]).update(json.loads(self.path.read_text()))
        return False

    def triggerHapticPulse(self, index, axis, microseconds):
        self.path.with_suffix(".buzzed").touch()


def install_puppet(path):
    openvr.init, openvr.shutdown = (lambda _: PuppetSystem(path)), lambda: None
