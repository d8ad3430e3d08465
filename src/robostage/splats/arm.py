"""Where the arm's Gaussians are, from its joints."""

import numpy as np
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from robostage.dataset.episode import Episode
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints
from robostage.rig.frames import world_from_links
from robostage.rig.urdf import Robot, Shape
from robostage.splats.cloud import FIRST_LINK, STAGE, STILL, Cloud

_SPACING_M, _ACROSS, _NEAR_M = 0.008, 100, 0.025
_SPAN_S, _ABOVE_M = 1 / 60, 0.003


def _mesh(shape: Shape) -> trimesh.Trimesh:
    if shape.kind == "box":
        return trimesh.creation.box(np.multiply(shape.half_size_m, 2), shape.link_from_shape)
    if shape.kind == "sphere":
        return trimesh.creation.icosphere(2, shape.half_size_m[0]).apply_transform(shape.link_from_shape)
    return trimesh.creation.cylinder(shape.half_size_m[0], 2 * shape.half_size_m[1], transform=shape.link_from_shape)


class Arm:
    """And its stage, which is still."""

    def __init__(self, episode: Episode, robot: Robot) -> None:
        self._episode, self._robot = episode, robot
        points_m, normals, links = [], [], []
        for number, link in enumerate(robot.links.values()):
            for mesh in map(_mesh, link.visuals):
                spacing_m = max(_SPACING_M, mesh.area**0.5 / _ACROSS) * (1 if robot.moves(link.name) else 1.5)
                own_m, faces = trimesh.sample.sample_surface(mesh, int(mesh.area / spacing_m**2) + 4, seed=0)[:2]
                points_m.append(own_m)
                normals.append(mesh.face_normals[faces])
                links.append(np.full(len(faces), number))
        self._points_m, self._links = np.concatenate(points_m), np.concatenate(links)
        self._moves = np.array([robot.moves(name) > 0 for name in robot.links])
        self._normals = np.concatenate(normals)

    def _world_from_links(self, row: int, later_s: float = 0.0) -> Floats:
        joints = self._episode.joints_at(self._episode.times_s[[row]] + later_s)
        found = world_from_links(self._robot, joints)
        return np.array([found[name][0] for name in self._robot.links])

    def surface(self, row: int) -> tuple[Floats, Ints]:
        """Points on all that the URDF shows, and what carries each."""
        carriers = np.where(self._moves[self._links], FIRST_LINK + self._links, STAGE)
        return poses.apply(self._world_from_links(row)[self._links], self._points_m), carriers

    def claim(self, cloud: Cloud, row: int, pixel_m: float) -> Cloud:
        """Each Gaussian that lies on a link goes to that link, and each on or in the stage to that. None moves."""
        points_m, carriers = self.surface(row)
        distances_m, nearest = KDTree(points_m).query(cloud.means_m)
        normals = (self._world_from_links(row)[self._links[nearest], :3, :3] @ self._normals[nearest, :, None])[..., 0]
        is_on = ((cloud.means_m - points_m[nearest]) * normals).sum(axis=1) < max(_ABOVE_M, pixel_m)
        # A real arm is not quite its URDF, so one that was seeded on it may have moved out some way.
        is_near = (distances_m < _NEAR_M) & (is_on | (cloud.carriers >= FIRST_LINK))
        carriers = np.where(np.where(carriers[nearest] == STAGE, is_on, is_near), carriers[nearest], STILL)
        return cloud._replace(carriers=carriers.astype(np.float32), velocities_m_s=0 * cloud.velocities_m_s)

    def carried(self, cloud: Cloud, from_row: int, to_row: int) -> Cloud:
        """With their links' velocities there."""
        own = np.flatnonzero(cloud.carriers >= FIRST_LINK)
        links, back = cloud.carriers[own].astype(int) - FIRST_LINK, poses.inverse(self._world_from_links(from_row))
        before, now, after = (self._world_from_links(to_row, each_s) @ back for each_s in (-_SPAN_S, 0.0, _SPAN_S))
        means_m, wxyz, velocities_m_s = cloud.means_m.copy(), cloud.wxyz.copy(), cloud.velocities_m_s.copy()
        velocities_m_s[own] = poses.apply((after - before)[links], means_m[own]) / (2 * _SPAN_S)
        means_m[own] = poses.apply(now[links], means_m[own])
        if len(own):
            turned = Rotation.from_matrix(now[:, :3, :3])[links] * Rotation.from_quat(np.roll(wxyz[own], -1, 1))
            wxyz[own] = np.roll(turned.as_quat(), 1, 1)
        return cloud._replace(means_m=means_m, wxyz=wxyz, velocities_m_s=velocities_m_s)
