"""Which shot a file is, when only names say so."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from strikepoint import InputError, read_shots
from strikepoint.sources.shot_names import number_in_name

TABLE = pd.DataFrame({"time": [0, 0.001], "ip": [1, 2]})


def numbers(source):
    return [shot.attrs["shot"] for shot in read_shots(source)]


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("JET_DATAno81206.parquet", 81206),
        ("v2_run_30.csv", 30),
        ("run7.csv", 7),
        ("45678_efit01.csv", 45678),
        ("shot_45678_v2.csv", 45678),
        ("45678 (1).csv", 45678),
        ("45678/efit01.csv", 45678),
        ("45678/magnetics.csv", 45678),
        ("shot_7/magnetics.csv", 7),
        ("shot=45678/4f1e09-0.parquet", 45678),
        ("campaign12345_shot3.csv", 3),
        ("run12345_2.csv", 2),
        ("240101_run7.csv", 7),
        ("10000Hz_a3.csv", 3),
        ("shot_type=2/30420.csv", 30420),
        ("20240115_a3.csv", 3),
        ("2024/s12.csv", 12),
        ("exports/trace.csv", None),
    ],
)
def test_the_number_in_a_path(name, number):
    assert number_in_name(Path("/data", name)) == number


def test_parquet_partitioned_by_shot(tmp_path):
    pd.concat([TABLE.assign(shot=5), TABLE.assign(shot=6)]).to_parquet(tmp_path / "all", partition_cols=["shot"])
    assert numbers(tmp_path / "all") == [5, 6]


def test_a_lone_sheet_named_as_a_year_does_not_number_the_shot(tmp_path):
    TABLE.to_excel(tmp_path / "s_45678.xlsx", sheet_name="2024", index=False)
    assert numbers(tmp_path) == [45678]


@pytest.mark.parametrize("alone", [False, True])
def test_an_unreadable_file_that_is_named_as_a_shot_is_not_passed_over(tmp_path, alone):
    TABLE.to_csv(tmp_path / ("notes.txt" if alone else "s_1.txt"), index=False, columns=["ip"] if alone else None)
    TABLE.to_csv(tmp_path / "s_2.txt", index=False, encoding="utf-16")
    with pytest.raises(InputError, match=r"s_2\.txt: it is not UTF-8"):
        numbers(tmp_path)


def test_a_cell_for_each_shot(tmp_path):
    times = np.array([np.arange(5) / 1000, np.arange(3) / 1000], object)
    savemat(tmp_path / "all.mat", {"shot": [8, 9], "time": times, "ip": times * 2000})
    assert {shot.attrs["shot"]: shot.ip.values.tolist() for shot in read_shots(tmp_path)} == {
        8: [0, 2, 4, 6, 8],
        9: [0, 2, 4],
    }


def test_shot_numbers_that_no_array_runs_along_are_refused(tmp_path):
    savemat(tmp_path / "all.mat", {"shots": [8, 9], "time": np.arange(5) / 1000, "ip": np.ones(5)})
    with pytest.raises(InputError, match="lists several shots"):
        numbers(tmp_path)
