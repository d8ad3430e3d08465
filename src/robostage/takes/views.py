"""What each camera of a take saw at one instant."""

from robostage.geometry.arrays import Pixels
from robostage.media import video
from robostage.media.contact_sheet import colour_depth
from robostage.messages import images
from robostage.messages.bag_reader import open_bag, read_topic
from robostage.messages.topics import CameraTopics
from robostage.takes.take import Take


def views_before_end(take: Take, before_end_s: float) -> dict[str, Pixels]:
    """Counted from the end, where all cameras stop together. That aligns the movies to a frame or two."""
    record, views = take.record(), {}
    with open_bag(take.bag) as bag:
        from_ns = bag.end_time - round(before_end_s * 1e9)
        for camera in record.live_cameras:
            if colour := next(read_topic(bag, CameraTopics(camera).jpeg, from_ns), None):
                views[camera] = images.rgb_of(colour[1])
            if depth := next(read_topic(bag, CameraTopics(camera).depth, from_ns), None):
                views[f"{camera} depth"] = colour_depth(images.depth_of(depth[1]))
    for camera in record.dslrs:
        for movie in take.movies(camera)[-1:]:
            if (frame := video.frame_before_end(movie, before_end_s)) is not None:
                views[camera] = frame
    return views
