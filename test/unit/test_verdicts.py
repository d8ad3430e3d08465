"""Verdicts, `robostage process`, and `robostage takes` with its filters and spreadsheets."""

import csv
import json
import shutil

import distributed
import numpy as np
import pytest
from support import list_takes, robostage

from robostage.bench.mock_takes import DEFECTS, OPENING_S, mock_take
from robostage.dataset.episode import Episode
from robostage.dataset.processing import is_current, process
from robostage.errors import RefusedError
from robostage.jobs import workers
from robostage.takes import sheet
from robostage.takes.catalogue import Selection, summaries_of
from robostage.takes.store import Store
from robostage.takes.take import Record, Take


@pytest.mark.parametrize("defect", DEFECTS)
def test_each_defect_is_named_and_marks_only_the_rows_that_it_touches(tmp_path, defect):
    episode = Episode(
        mock_take(
            tmp_path, 6, movies=int(defect.startswith("movie")), defect=defect, calibrated="bumped" in defect
        ).path
    )
    (kinds, verdict), times_s = (
        ({each.kind for each in episode.findings}, episode.summary["verdict"]),
        episode.times_s - OPENING_S,
    )
    assert DEFECTS[defect] in kinds
    assert verdict == {"boundary": "good", "live_missing": "unusable"}.get(defect, "flawed")
    if DEFECTS[defect] in ("gap", "frozen", "black", "blurred", "overexposed", "tracking_lost", "safety_stop", "lag"):
        slack_s = 1.1 if defect.startswith("movie") else 0.3
        assert episode.flawed[(times_s > 1.5 + slack_s) & (times_s < 3.72 - slack_s)].all()
        assert not episode.flawed[(times_s < 1.5 - slack_s) | (times_s > 3.72 + slack_s)].any()
    else:
        assert not episode.flawed.any()
    assert ("dslr00" in episode.dropped_cameras) == (defect in ("movie_missing", "movie_misfiled", "movie_truncated"))


def test_processing_is_incremental_goes_on_past_bad_takes_and_is_the_same_on_a_cluster(tmp_path):
    good, torn, _, late = (mock_take(tmp_path / "local", defect=defect) for defect in ("", "", "lag", ""))
    with (torn.bag / "bag_0.mcap").open("r+b") as file:
        file.seek(50_000)
        file.write(bytes(100))
    shutil.move(late.path / "video", tmp_path / "held")
    (broken := tmp_path / "local" / "000009-20270101-000000").mkdir()
    (broken / "take.json").write_text("{")
    shutil.copytree(tmp_path / "local", tmp_path / "far")
    result = robostage("process", tmp_path / "local", "--json")
    rows = json.loads(result.stdout)
    assert [(row["verdict"], row["verdict_complete"]) for row in rows] == [
        ("good", True),
        ("unusable", True),
        ("flawed", True),
        ("flawed", True),
    ]
    assert (result.returncode, rows[0]["findings"], rows[1]["findings"][0]["kind"]) == (1, [], "bag_damaged")
    assert "000009-20270101-000000/take.json is damaged" in result.stderr
    with distributed.LocalCluster(
        n_workers=2, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert "4/4 processed" in robostage("process", tmp_path / "far", "--cluster", cluster.scheduler_address).stderr
    for path in (tmp_path / "local").glob("*/derived/*.json"):
        assert path.read_bytes() == (tmp_path / "far" / path.relative_to(tmp_path / "local")).read_bytes()

    shutil.move(tmp_path / "held", late.path / "video")
    assert [is_current(take) for take in (good, torn, late)] == [True, True, False]
    assert (process(good), process(late), late.summary()["verdict"]) == (False, True, "good")
    (good.path / "derived" / "index.npz").write_bytes(b"torn")
    assert len(Episode(good.path)) > 20


def test_a_job_that_crashes_its_process_stops_no_other():
    jobs = ["-1 / 2", "__import__('os').abort()", "1 / 0", "1"]
    done = dict(workers.each(eval, jobs, workers=2))
    results = {number: done[job] for number, job in enumerate(jobs, 1)}
    assert (results[1], results[4]) == (-0.5, 1)
    assert ("crashed" in str(results[2]), "ZeroDivisionError" in str(results[3])) == (True, True)


TASKS = ['=HYPERLINK("x")', 'Fold the "café" towel; twice, neatly', "Pour\nthe juice"]


@pytest.fixture
def folder(tmp_path):
    for number, task in enumerate(TASKS, 1):
        (take := Take(tmp_path / "takes" / f"{number:06}-2027010{number}-120000")).path.mkdir(parents=True)
        empty = {"joint_names": [], "live_cameras": [], "dslrs": [], "rig": {}, "calibration": {}}
        start_ns = int((np.datetime64(f"2027-01-0{number}T12:00", "ns")).astype(np.int64))
        take.save(
            Record(
                id=take.path.name,
                status="complete",
                start_ns=start_ns,
                duration_s=30 * number,
                task=task,
                material="Cloth",
                **empty,
            )
        )
    return tmp_path / "takes"


def test_takes_are_filtered_and_totalled_and_the_listing_follows_each_change(folder):
    def chosen(**selection):
        return [int(take["id"][:6]) for take in Selection(**selection).among(summaries_of(Store(folder))[0])]

    assert (
        chosen(task=("CAFE\u0301", "juice")),
        chosen(first=2, last=2),
        chosen(since="2027-01-02", until="2027-01-02"),
    ) == ([2, 3], [2], [2])
    Store(folder).takes()[0].relabel(label="Success", material="wood")
    shutil.rmtree(Store(folder).takes()[1].path)
    assert (chosen(label=("success",)), chosen(label=("succ",)), chosen(material=("cloth",))) == ([1], [], [3])
    totals = json.loads(robostage("takes", folder, "--totals", "material", "--json").stdout)
    assert [(row["material"], row["takes"], row["minutes"]) for row in totals] == [("Cloth", 1, 1.5), ("wood", 1, 0.5)]
    with pytest.raises(RefusedError, match="write the year first"):
        chosen(since="02/01/2027")


def test_a_sheet_holds_no_formula_and_comes_back_as_it_was(folder, tmp_path):
    path = tmp_path / "labels.csv"
    assert robostage("takes", folder, "--csv", path).returncode == 0
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert [row["task"] for row in csv.DictReader(file)] == ["'" + TASKS[0], *TASKS[1:]]
    assert sheet.read_sheet(path, list_takes(folder)) == {}
    path.write_text("take,label,material,discarded\n2,ok,(none),TRUE\n")
    assert "changed 1 take(s)" in robostage("takes", folder, "--edit", path).stdout
    assert [list_takes(folder)[1][key] for key in ("label", "material", "status", "task")] == [
        "ok",
        "",
        "discarded",
        TASKS[1],
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('take,label\r\n000002-20270102-120000,"très, bien"\r\n', "utf-8-sig"),
        ("sep=;\nTake ; LABEL;;\n;;;\n2;très, bien;;\n\n", "cp1252"),
        ("Labels for January\n\nid\tnotes\tLabel\n2.0\tx\ttrès, bien\n", "utf-16"),
        ('take, label\r000002, "très, bien"\r', "utf-8"),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(folder, tmp_path, text, encoding):
    (tmp_path / "s.csv").write_bytes(text.encode(encoding))
    assert list(sheet.read_sheet(tmp_path / "s.csv", summaries_of(Store(folder))[0]).values()) == [
        {"label": "très, bien"}
    ]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("7,a", "no take is named '7'"),
        ("1,a\n1,b", "an earlier row"),
        ("1,a,b", "more cells"),
        ("1,#NAME?", "spreadsheet's error"),
        ('1,"a\n2,b', "end of data"),
    ],
)
def test_a_sheet_that_is_unclear_is_refused(folder, tmp_path, rows, said):
    (tmp_path / "s.csv").write_text(f"take,label\n{rows}\n")
    with pytest.raises(RefusedError, match=said):
        sheet.read_sheet(tmp_path / "s.csv", summaries_of(Store(folder))[0])
