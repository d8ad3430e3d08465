"""An HTC Vive controller through OpenVR. It finds its controller by serial, and finds it again after any loss."""

import math
from typing import Any, NamedTuple

import numpy as np

from robostage import extras
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages.motion import Buttons

_ROS_FROM_VR = np.array([[0, 0, -1, 0], [-1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]], np.float64)
_RETRY_S = 1.0
_FROZEN_S = 0.04  # tracking always jitters, so a pose that doesn't has stopped being measured
_BUZZ_SPACING_S, _LONGEST_BUZZ_US = 0.006, 3000
_PAD_EDGE = 0.4
_NO_STEAMVR = {
    "InitError_Init_NoServerForBackgroundApp": "SteamVR is not running. Start it",
    "InitError_Init_HmdNotFound": "SteamVR sees no headset. Plug one in, or set requireHmd to false",
    "InitError_Init_PathRegistryNotFound": "SteamVR is not installed. Install it from Steam, and run it once",
}


class Reading(NamedTuple):
    buttons: Buttons
    room_from_hand: Floats | None
    """With ROS's axes: the controller points along its x. None unless it is being tracked."""


class SteamVr:
    """A connection to the SteamVR that is already running."""

    def __init__(self) -> None:
        extras.require("vive")
        import openvr

        self.sdk: Any = openvr
        try:
            self.system = openvr.init(openvr.VRApplication_Background)
        except openvr.error_code.InitError as error:
            name = type(error).__name__
            raise RefusedError(_NO_STEAMVR.get(name, f"SteamVR can't be reached: {name}")) from error

    def controllers(self) -> dict[str, int]:
        """The index of each connected controller, by serial. Neither indices nor hands are lasting identities."""
        found = {}
        for index in range(self.sdk.k_unMaxTrackedDeviceCount):
            is_controller = self.system.getTrackedDeviceClass(index) == self.sdk.TrackedDeviceClass_Controller
            if is_controller and self.system.isTrackedDeviceConnected(index):
                try:
                    serial = self.system.getStringTrackedDeviceProperty(index, self.sdk.Prop_SerialNumber_String)
                except self.sdk.error_code.TrackedPropertyError:
                    continue  # it has only just appeared, or gone
                found[serial.upper()] = index
        return found

    def find(self, serial: str | None) -> int:
        controllers = self.controllers()
        if serial is not None and serial.upper() in controllers:
            return controllers[serial.upper()]
        wanted = (
            f"the controller {serial} is off. Switch it on" if serial else "the rig has no controller.serial. Add one"
        )
        raise RefusedError(f"{wanted}. Connected now: {', '.join(controllers) or 'none'}")

    def close(self) -> None:
        self.sdk.shutdown()


class Vive:
    """Times are monotonic."""

    def __init__(self, serial: str | None) -> None:
        extras.require("vive")
        self._serial = serial
        self._vr: SteamVr | None = None
        self._index: int | None = None
        self._poses: Any = None
        self._tried_s = self._buzzed_s = self._moved_s = -math.inf
        self._matrix = b""
        self.problem = "looking for SteamVR"

    def read(self, now_s: float) -> Reading | None:
        if self._vr:
            self._handle_events(self._vr)
        if self._index is None and now_s - self._tried_s >= _RETRY_S:
            self._tried_s = now_s
            try:
                self._vr = self._vr or SteamVr()
                self._index = self._vr.find(self._serial)
                self._poses = (self._vr.sdk.TrackedDevicePose_t * (self._index + 1))()
            except RefusedError as error:
                self.problem = str(error)
        if self._vr is None or self._index is None:
            return None
        sdk, system = self._vr.sdk, self._vr.system
        system.getDeviceToAbsoluteTrackingPose(sdk.TrackingUniverseStanding, 0.0, self._poses)
        pose, (answered, state) = self._poses[self._index], system.getControllerState(self._index)
        if not (pose.bDeviceIsConnected and answered):
            self._index, self.problem = None, "the controller is off"
            return None
        return Reading(_buttons_of(sdk, state), self._tracked(now_s, pose, sdk))

    def buzz(self, now_s: float, strength: float) -> None:
        if self._vr and self._index is not None and now_s - self._buzzed_s >= _BUZZ_SPACING_S and strength > 0:
            self._vr.system.triggerHapticPulse(self._index, 0, round(_LONGEST_BUZZ_US * min(strength, 1.0)))
            self._buzzed_s = now_s

    def close(self) -> None:
        if self._vr:
            self._vr.close()
        self._vr = self._index = None

    def _handle_events(self, vr: SteamVr) -> None:
        sdk = vr.sdk
        changes = sdk.VREvent_TrackedDeviceActivated, sdk.VREvent_TrackedDeviceDeactivated
        event = sdk.VREvent_t()
        while vr.system.pollNextEvent(event):
            if event.eventType in (*changes, sdk.VREvent_TrackedDeviceRoleChanged):
                self._index, self._tried_s = None, -math.inf
            elif event.eventType == sdk.VREvent_Quit:
                vr.system.acknowledgeQuit_Exiting()
                self.close()
                self.problem = "SteamVR has quit"
                return

    def _tracked(self, now_s: float, pose: Any, sdk: Any) -> Floats | None:
        if (matrix := bytes(pose.mDeviceToAbsoluteTracking)) != self._matrix:
            self._matrix, self._moved_s = matrix, now_s
        if not pose.bPoseIsValid or pose.eTrackingResult != sdk.TrackingResult_Running_OK:
            self.problem = "the base stations can't see the controller"
        else:
            self.problem = "the controller's pose is frozen" if now_s - self._moved_s > _FROZEN_S else ""
        if self.problem:
            return None
        vr_from_hand = np.vstack([np.frombuffer(matrix, np.float32).reshape(3, 4), (0, 0, 0, 1)])
        return np.asarray(_ROS_FROM_VR @ vr_from_hand @ _ROS_FROM_VR.T)


def _buttons_of(sdk: Any, state: Any) -> Buttons:
    def is_down(button: int) -> bool:
        return bool(state.ulButtonPressed >> button & 1)

    x, y = (state.rAxis[0].x, state.rAxis[0].y) if is_down(sdk.k_EButton_SteamVR_Touchpad) else (0.0, 0.0)
    return Buttons(
        trigger=state.rAxis[1].x,
        clutch=is_down(sdk.k_EButton_Grip),
        start=y > max(abs(x), _PAD_EDGE),
        stop=-y > max(abs(x), _PAD_EDGE),
        discard=-x > max(abs(y), _PAD_EDGE),
        move=x > max(abs(y), _PAD_EDGE),
        align=is_down(sdk.k_EButton_ApplicationMenu),
    )
