import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from support import read_bag

from robostage.messages import types as msg
from robostage.messages.bag_index import MCAP_NAME
from robostage.messages.bag_repair import repair_bag
from robostage.messages.bag_writer import BagWriter


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A finished bag's bytes, and its size after each flush of five messages."""
    folder = tmp_path_factory.mktemp("whole") / "bag"
    writer, sizes = BagWriter(folder), []
    for number in range(50):
        if number in (0, 21):
            writer.add_topic(f"/t{number}", "std_msgs/msg/String", [])
        writer.write(
            "/t21" if number > 20 and number % 2 else "/t0", number + 1, msg.serialise(msg.String(str(number)))
        )
        if number % 5 == 4:
            writer.flush()
            sizes.append((folder / MCAP_NAME).stat().st_size)
    writer.finish()
    return (folder / MCAP_NAME).read_bytes(), sizes


def repaired(folder, data):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / MCAP_NAME).write_bytes(data)
    repair_bag(folder)
    numbers = sorted(int(message.data) for messages in read_bag(folder).values() for _, message in messages)
    with (folder / MCAP_NAME).open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().statistics.message_count == len(list(reader.iter_messages())) == len(numbers)
    return numbers


def test_a_bag_cut_anywhere_keeps_all_that_was_flushed(whole, tmp_path):
    data, sizes = whole
    for length in [*range(0, len(data), 23), *sizes, *(size - 1 for size in sizes), len(data)]:
        assert repaired(tmp_path / "bag", data[:length]) == list(range(5 * sum(size <= length for size in sizes)))


@given(share=st.floats(0, 1), tail=st.sampled_from([b"\0", b"\xff", b"\x06"]))
def test_a_tail_of_rubbish_from_a_power_cut_is_dropped(whole, tmp_path, share, tail):
    data, sizes = whole
    flushes = round(share * 8)
    numbers = repaired(tmp_path / "bag", data[: sizes[flushes] + 60] + tail * 5000)
    assert numbers == list(range(5 * flushes + 5))


@given(share=st.floats(0, 1))
def test_a_repair_that_is_itself_cut_short_can_run_again(whole, tmp_path, share):
    data, sizes = whole
    first = repaired(tmp_path / "bag", data[: sizes[6] + 9])
    again = (tmp_path / "bag" / MCAP_NAME).read_bytes()
    assert repaired(tmp_path / "bag", again[: sizes[6] + round(share * (len(again) - sizes[6]))]) == first
