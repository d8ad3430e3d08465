"""Draws the twin through its cameras, with no display."""

import math
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import DepthMm, Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab
from robostage.twin import variety
from robostage.twin.optics import Optics, true_lens
from robostage.twin.scene import FLOODLIGHT, build_model, mujoco_mount, placed_at
from robostage.twin.tasks.task import Task

_DEPTH_RANGE_MM = 70, 6000
_thread = threading.local()


def _open_gl_context() -> object:
    """One for each thread, for good. Freeing one that a renderer had would leave the next one blind."""
    # On small images the software renderer's threads cost more than they save.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    try:
        from mujoco.egl import GLContext

        context = GLContext(0, 0)
        context.make_current()
    except Exception as error:  # PyOpenGL reports a missing library in several ways
        raise RefusedError(
            f"the twin can't draw, because EGL is not usable ({error}). "
            "On Debian or Ubuntu, run: sudo apt-get install libegl1 libopengl0 libgl1 libgl1-mesa-dri"
        ) from error
    if "libLLVM" in Path("/proc/self/maps").read_text(errors="replace"):
        # Triton would now bind to Mesa's LLVM in the place of its own, and crash. torch does without it.
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    return context


class Renderer:
    """For the thread that made it."""

    def __init__(self, lab: Lab, cameras: Sequence[Camera], task: Task | None = None) -> None:
        """`task` takes the place of the rig's."""
        self._model = build_model(lab, task)
        self._data = mujoco.MjData(self._model)
        # A board's corners are measured to a small part of a pixel, which is worth drawing it finely for.
        self._samples = 2 if lab.rig.board else 1
        self._optics: dict[tuple[str, bool], Optics] = {}
        sizes_px = [c.size_px if c.live else self._optics_of(c, False).canvas.size_px for c in cameras]
        self._model.vis.global_.offwidth, self._model.vis.global_.offheight = np.max(sizes_px, axis=0)
        self._refine()
        _thread.gl = getattr(_thread, "gl", None) or _open_gl_context()
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        self._scene = mujoco.MjvScene(self._model, maxgeom=self._model.ngeom + 100)
        self._options, self._view = mujoco.MjvOption(), mujoco.MjvCamera()
        self._view.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._floodlight = self._model.light(FLOODLIGHT).id

    def _refine(self) -> None:
        """A subclass may change the model before its shapes are made."""

    def _dress(self) -> None:
        """And each picture's scene before it is drawn."""

    def _optics_of(self, camera: Camera, live_view: bool) -> Optics:
        if (camera.name, live_view) not in self._optics:
            self._optics[camera.name, live_view] = Optics(true_lens(camera, live_view), self._samples)
        return self._optics[camera.name, live_view]

    def remount(self, camera: Camera, link_from_camera: Floats) -> None:
        own, placed = self._model.camera(camera.name), placed_at(mujoco_mount(link_from_camera))
        own.pos, own.quat = placed["pos"], placed["quat"]

    def colour(self, camera: Camera, state: Floats, lit: bool, live_view: bool = False) -> Pixels:
        if camera.live:
            return self._pinhole(camera, true_lens(camera), state, lit)
        optics = self._optics_of(camera, live_view)
        return optics.image_of(self._pinhole(camera, optics.canvas, state, lit))

    def _pinhole(self, camera: Camera, lens: Lens, state: Floats, lit: bool) -> Pixels:
        width, height = lens.size_px
        self._pose(state)
        self._model.light_active[self._floodlight] = lit
        self._view.fixedcamid = self._model.camera(camera.name).id
        self._model.cam_fovy[self._view.fixedcamid] = math.degrees(2 * math.atan(height / 2 / lens.focal_px))
        every_kind = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(self._model, self._data, self._options, None, self._view, every_kind, self._scene)
        self._dress()
        rgb, viewport = np.empty((height, width, 3), np.uint8), mujoco.MjrRect(0, 0, width, height)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjr_render(viewport, self._scene, self._context)
        mujoco.mjr_readPixels(rgb, None, viewport, self._context)
        return rgb[::-1].copy()

    def last_depth(self, camera: Camera) -> DepthMm:
        """The depth of the image that `colour` has just drawn."""
        width, height = camera.size_px
        nearness = np.empty((height, width), np.float32)
        mujoco.mjr_readPixels(None, nearness, mujoco.MjrRect(0, 0, width, height), self._context)
        near_mm, far_mm = 1000 * self._model.vis.map.znear, 1000 * self._model.vis.map.zfar
        depth_mm = (near_mm * far_mm / (near_mm + nearness[::-1] * (far_mm - near_mm)) + 0.5).astype(np.uint16)
        depth_mm[(depth_mm < _DEPTH_RANGE_MM[0]) | (depth_mm > _DEPTH_RANGE_MM[1])] = 0
        return np.asarray(depth_mm)

    def motion_px(self, camera: Camera, state: Floats, later_state: Floats) -> float:
        """About how far the fastest thing in the scene moves across the image between two states."""
        index = self._model.camera(camera.name).id
        seen_m = []
        for each in (state, later_state):
            self._pose(each)
            seen_m.append(
                (self._data.geom_xpos - self._data.cam_xpos[index]) @ self._data.cam_xmat[index].reshape(3, 3)
            )
        distance_m = np.maximum(np.linalg.norm(seen_m[0], axis=1), 0.1)
        return float((np.linalg.norm(seen_m[1] - seen_m[0], axis=1) / distance_m).max() * camera.matrix[0, 0])

    def _pose(self, state: Floats) -> None:
        variety.set_state(self._model, self._data, state)
        mujoco.mj_camlight(self._model, self._data)
        if self._model.nflex:
            mujoco.mj_flex(self._model, self._data)
