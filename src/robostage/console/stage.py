"""One page's 3D view, on viser. It sends only what has changed."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import trimesh
import viser

from robostage.console.snapshot import Cloud, Snapshot, View
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.media.reframing import centred
from robostage.messages.markers import Key, Mark
from robostage.rig.frames import world_from_links
from robostage.rig.marks import mark_of
from robostage.rig.urdf import TOOL, WORLD, Robot

FIRST_VIEW_M = (1.55, -0.4, 0.95), (0.25, 0.0, 0.2)
"""From where, and toward what."""
FOV_RAD = 0.95
_FRUSTUM_M = 0.07
_FRUSTUM_LINES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]
_PLAIN, _CHOSEN = (70, 80, 100), (255, 215, 0)
_GREY = (0.7, 0.7, 0.7, 1.0)
_BACKDROP_PX = 540
_STILL, _TABLE_M = 5e-4, 0.004


class Stage:
    def __init__(self, client: viser.ClientHandle) -> None:
        self.client, self._scene = client, client.scene
        self._robot: Robot | None = None
        self._links: dict[str, viser.FrameHandle] = {}
        self._marks: dict[Key, tuple[Mark, viser.SceneNodeHandle]] = {}
        self._placed: dict[str, Floats] = {}
        self._views: tuple[Mapping[str, View], str | None] = {}, None
        self._frusta: list[viser.SceneNodeHandle] = []
        # viser drops a cloud's shader with each new set of colours. A second cloud keeps it from being compiled again.
        self._cloud, _ = (
            self._scene.add_point_cloud(
                name, np.zeros((2, 3)), np.zeros((2, 3), np.uint8), point_size=0.007, point_shading="flat"
            )
            for name in ("/cloud", "/spare_cloud")
        )
        speck = Mark("box", np.eye(4), (1e-4,) * 3, (0, 0, 0, 0.5))  # so that its shader isn't compiled in mid-move
        self._add_mesh("/spare_glass", _mesh(speck), speck.rgba)
        self._handle = self._scene.add_transform_controls(
            "/handle", scale=0.2, line_width=4, depth_test=False, visible=False
        )
        self._handle.on_update(self._on_drag)
        self._tool, self._has_backdrop = np.eye(4), False
        self._grabbed: Floats | None = None
        self.world_from_target: Floats | None = None
        """Where the tool is being dragged to."""

    async def _on_drag(self, event: viser.TransformControlsEvent) -> None:
        """The handle keeps the world's axes, so its turn is added to the tool's."""
        self._grabbed = self._tool if event.phase == "start" else None if event.phase == "end" else self._grabbed
        self._placed.pop(self._handle.name, None)
        turn = poses.rotation_from_wxyz(self._handle.wxyz)
        self.world_from_target = (
            None if self._grabbed is None else poses.pose(self._handle.position, turn @ self._grabbed[:3, :3])
        )

    def end_drag(self) -> None:
        """viser tells of no end if the handle is hidden in mid-drag, and a later click must not take that drag up."""
        self._grabbed = self.world_from_target = None

    def show(self, snapshot: Snapshot, chosen: str | None, may_drag: bool) -> None:
        with self.client.atomic():
            robot, positions = snapshot.robot, snapshot.positions
            if (robot and robot.xml) != (self._robot and self._robot.xml):
                self._build(robot)
            if robot and positions is not None and np.isfinite(positions).all():
                world_from = world_from_links(robot, positions[None])
                for name, frame in self._links.items():
                    self._place(frame, world_from[name][0])
                self._tool = world_from[TOOL][0]
            if not may_drag:
                self.end_drag()
            if self._grabbed is None:
                self._place(self._handle, poses.pose(self._tool[:3, 3]))
            self._handle.visible = may_drag and robot is not None and positions is not None
            self._show_marks(snapshot.marks)
            if snapshot.views is not self._views[0] or chosen != self._views[1]:
                self._show_views(snapshot.views, chosen)
        self.client.flush()

    def show_cloud(self, cloud: Cloud | None, sparing: bool = False) -> None:
        if cloud is not None and sparing:  # most points lie on the table, which the model shows too
            cloud = Cloud(*(part[np.abs(cloud.points_m[:, 2]) > _TABLE_M] for part in cloud))  # type: ignore[arg-type]
        with self.client.atomic():
            self._cloud.visible = cloud is not None and len(cloud.rgb) > 0
            if cloud is not None and len(cloud.rgb):
                self._cloud.points, self._cloud.colors = cloud.points_m.astype(np.float16), cloud.rgb

    def eye(self) -> tuple[Lens, Floats]:
        """The viewer's lens, and its world_from_camera."""
        camera = self.client.camera
        size_px = round(_BACKDROP_PX * min(max(camera.aspect, 0.25), 4)), _BACKDROP_PX
        lens = centred(size_px, _BACKDROP_PX / 2 / math.tan(camera.fov / 2))
        return lens, poses.pose(camera.position, poses.rotation_from_wxyz(camera.wxyz))

    def show_backdrop(self, rgb: Pixels | None) -> None:
        if rgb is not None or self._has_backdrop:
            self._scene.set_background_image(rgb, format="jpeg", jpeg_quality=85)
        self._has_backdrop = rgb is not None

    def _place(self, node: viser.SceneNodeHandle, world_from_node: Floats) -> None:
        if node.name not in self._placed or np.abs(self._placed[node.name] - world_from_node).max() > _STILL:
            node.position, node.wxyz = world_from_node[:3, 3], poses.wxyz_from_pose(world_from_node)
            self._placed[node.name] = world_from_node

    def _remove(self, node: viser.SceneNodeHandle) -> None:
        self._placed.pop(node.name, None)
        node.remove()

    def _build(self, robot: Robot | None) -> None:
        self._show_views({}, None)
        while self._links:
            self._remove(self._links.popitem()[1])
        self._robot = robot
        for number, (name, link) in enumerate(robot.links.items() if robot else ()):
            self._links[name] = frame = self._scene.add_frame(f"/link{number}", show_axes=False)
            for index, material in enumerate({shape.material for shape in link.visuals}):
                rgba = tuple(robot.colours.get(material, _GREY)) if robot else _GREY
                marks = [mark_of(shape, np.eye(4), rgba) for shape in link.visuals if shape.material == material]
                mesh = trimesh.util.concatenate([_mesh(mark).apply_transform(mark.world_from_mark) for mark in marks])
                self._add_mesh(f"{frame.name}/{index}", mesh, rgba)

    def _add_mesh(self, name: str, mesh: Any, rgba: tuple[float, ...]) -> viser.MeshHandle:
        opacity = rgba[3] if rgba[3] < 1 else None
        return self._scene.add_mesh_simple(
            name, mesh.vertices, mesh.faces, color=_bytes(rgba), opacity=opacity, flat_shading=True
        )

    def _show_marks(self, marks: Mapping[Key, Mark]) -> None:
        for key, (_, known) in self._marks.items():
            known.visible = key in marks
        for key, mark in marks.items():
            drawn, node = self._marks.get(key, (None, None))
            if drawn is None or node is None or (drawn.kind, *drawn[2:]) != (mark.kind, *mark[2:]):
                name = node.name if node else f"/mark{len(self._marks)}"
                self._placed.pop(name, None)
                if mark.kind == "lines":
                    node = self._add_lines(name, np.array(mark.ends_m), np.array(_bytes(mark.rgba), np.uint8))
                else:
                    node = self._add_mesh(name, _mesh(mark), mark.rgba)
                self._marks[key] = mark, node
            self._place(node, mark.world_from_mark)

    def _add_lines(self, name: str, ends_m: Floats, rgb: np.ndarray) -> viser.SceneNodeHandle:
        return self._scene.add_line_segments(
            name, ends_m.reshape(-1, 2, 3), rgb, thickness=1.5, thickness_units="screen"
        )

    def _show_views(self, views: Mapping[str, View], chosen: str | None) -> None:
        """All the cameras on a link are one object, which a browser draws as fast for 86 as for one."""
        while self._frusta:
            self._frusta.pop().remove()
        self._views = views, chosen
        for link in {view.link for view in views.values()}:
            if link in self._links or link == WORLD:
                parent = self._links[link].name if link in self._links else ""
                own = {name: view for name, view in views.items() if view.link == link}
                ends_m = np.concatenate([_frustum_m(view, 2.5 if name == chosen else 1) for name, view in own.items()])
                rgb = np.repeat([_CHOSEN if name == chosen else _PLAIN for name in own], len(_FRUSTUM_LINES), axis=0)
                self._frusta.append(self._add_lines(f"{parent}/frusta", ends_m, rgb.reshape(-1, 2, 3).astype(np.uint8)))


def world_from_view_of(stage: Stage | None) -> Floats:
    """The columns are the world's axes that are nearest to the viewer's right, away and up."""
    x, y, _ = (
        poses.rotation_from_wxyz(stage.client.camera.wxyz)[:, 0]
        if stage
        else poses.look_at(*FIRST_VIEW_M, (0, 0, 1))[:3, 0]
    )
    return poses.rotation_from_rpy(0, 0, round(math.atan2(y, x) / (math.pi / 2)) * math.pi / 2).round()


def _frustum_m(view: View, scale: float) -> Floats:
    width, height = view.lens.size_px
    corners = (
        np.array([[0, 0, 1], [width, 0, 1], [width, height, 1], [0, height, 1]]) @ np.linalg.inv(view.lens.matrix).T
    )
    return poses.apply(view.link_from_camera, np.vstack([np.zeros(3), corners * _FRUSTUM_M * scale]))[_FRUSTUM_LINES]


def _bytes(rgba: tuple[float, ...]) -> tuple[int, int, int]:
    red, green, blue = (round(255 * min(max(each, 0), 1)) for each in rgba[:3])
    return red, green, blue


_UNIT_MESHES = {
    "box": trimesh.creation.box(),
    "sphere": trimesh.creation.icosphere(2, radius=0.5),
    "cylinder": trimesh.creation.cylinder(0.5, 1, sections=20),
}


def _mesh(mark: Mark) -> trimesh.Trimesh:
    unit = _UNIT_MESHES[mark.kind]
    return trimesh.Trimesh(unit.vertices * mark.size_m, unit.faces, process=False)
