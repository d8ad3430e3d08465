"""An object's grasps, in the order of how likely a world model thinks them to hold."""

from collections.abc import Sequence

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.grasps import published
from robostage.grasps.gripper import Gripper
from robostage.grasps.model import WorldModel
from robostage.grasps.things import Thing, gaussians_on, some_points
from robostage.rig.solid import Ranking

_SAME_GRIPPER_M = 0.01


def rank(model: WorldModel, gripper: Gripper, thing: Thing, object_from_tools: Sequence[Floats]) -> Ranking:
    if not model.card.has_outcomes or model.card.density_kg_m3 is None:
        raise RefusedError("this model learned only from grasps that held, so it can't tell which will")
    if abs(abs(gripper.tool_from_mount @ model.card.mount_from_tool) - np.eye(4)).max() > _SAME_GRIPPER_M:
        raise RefusedError("this model is of another gripper than the rig's")
    # A splat's Gaussians are far rougher than most that a model has learned from, and its surface is not.
    features = thing.features if thing.colours is None else gaussians_on(thing.mesh)
    tools = np.array(object_from_tools)
    bases, cloud = tools @ gripper.tool_from_mount, some_points(features, np.random.default_rng(0))
    targets, chances = model.predict(cloud, published.nine_of(bases))
    moved, order = (
        published.objects_of(targets[:, -1:], np.eye(4)[None], bases)[:, 0],
        np.argsort(-chances[:, 0], kind="stable"),
    )
    return Ranking(
        thing.solid(model.card.density_kg_m3), tools[order], chances[order], moved[order], thing.source_from_object
    )


def tilts_deg(ranking: Ranking) -> Floats:
    return poses.angle_deg(ranking.object_from_moved, np.eye(4))
