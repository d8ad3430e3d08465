"""Decodes one camera's frames in any order, and cheaply in their own."""

import contextlib
from collections.abc import Iterator

import av
import numpy as np

from robostage.dataset.timeline import Track
from robostage.errors import RefusedError
from robostage.media.luma import open_luma
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.bag_chunks import Chunks
from robostage.takes.take import Take

_SAME_S = 1e-6


class Reader:
    """For one thread."""

    def __init__(self, take: Take, name: str, track: Track) -> None:
        self._where, self._track, self._chunks = f"{take.path}: {name}", track, Chunks(take.bag)
        self._type_name, self._jpeg = (
            topics.CameraTopics(name).jpeg.type_name,
            av.VideoCodecContext.create("mjpeg", "r"),
        )
        self._jpeg.thread_count = 1
        self._last: tuple[int, av.VideoFrame] | None = None
        self._open, self._movie = contextlib.ExitStack(), -1
        self._pictures: Iterator[tuple[float, av.VideoFrame]] = iter(())

    def close(self) -> None:
        self._open.close()
        self._movie, self._last = -1, None

    def frame(self, number: int) -> av.VideoFrame:
        if self._last is None or self._last[0] != number:
            try:
                self._last = number, self._from_movie(number) if self._track.movies else self._from_bag(number)
            except (av.FFmpegError, RefusedError, LookupError) as error:
                self.close()
                time_s = self._track.times_s[number]
                raise RefusedError(f"{self._where}: the frame at {time_s:.2f} s can't be decoded ({error})") from error
        return self._last[1]

    def _from_bag(self, number: int) -> av.VideoFrame:
        image = msg.deserialise(self._chunks.message(*self._track.places[number].astype(int).tolist()), self._type_name)
        return self._jpeg.decode(av.Packet(image.data.tobytes()))[0]

    def _from_movie(self, number: int) -> av.VideoFrame:
        index, own_s = int(self._track.places[number, 0]), self._track.places[number, 1]
        movie, last = self._track.movies[index], self._last
        if index != self._movie:
            self.close()
            self._luma, self._movie, last = (
                self._open.enter_context(open_luma(movie.path, for_viewing=True)),
                index,
                None,
            )
        keyframe_s = movie.keyframes_s[max(np.searchsorted(movie.keyframes_s, own_s + _SAME_S) - 1, 0)]
        if (
            last is None
            or last[0] > number
            or (number - last[0] > 4 and keyframe_s > self._track.places[last[0], 1] and self._luma.seeks)
        ):
            self._pictures = self._luma.pictures(own_s, np.inf)
        for time_s, frame in self._pictures:
            if abs(time_s - own_s) <= _SAME_S:
                if frame.is_corrupt:
                    break
                return frame
            if time_s > own_s:
                break
        raise RefusedError("the movie is damaged")
