"""Damage to any file is noticed, never read as numbers, and repaired by submitting again."""

import shutil

import numpy as np
import pytest

import sure_dist
from sure_dist.engine.running import sizing
from tests.stores import assert_same_values, chunk_files, opened, run, small_job

JOB = small_job(30)
FILES = [
    "sure-dist-journal/blocks/*/*",
    "sure-dist-journal/requests/*",
    "sure-dist-journal/requests-copy/*",
    "sure-dist-journal/view/seal*",
    "edf/[c0]*",
    "edf/zarr.json",
    "n/[c0]*",
    "zarr.json",
]


def flip(path, share):
    content = bytearray(path.read_bytes())
    content[int(share * (len(content) - 1))] ^= 4
    path.write_bytes(content)


HARMS = {
    "deleted": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-3]),
    "flipped early": lambda path: flip(path, 0.005),
    "flipped late": lambda path: flip(path, 1),
}


@pytest.fixture(scope="module")
def sound(client, tmp_path_factory):
    store = tmp_path_factory.mktemp("sound")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizing, "MOST_REPLICATIONS", 25)
        return store, run(JOB, store, client)


@pytest.mark.parametrize("harm", HARMS.values(), ids=HARMS)
@pytest.mark.parametrize("pattern", FILES)
def test_damage_is_noticed_and_repaired(client, tmp_path, sound, pattern, harm):
    store, expected = shutil.copytree(sound[0], tmp_path / "store"), sound[1]
    harm(min(store.glob(pattern)))
    assert sure_dist.status(store).state == "damaged"
    readable = sure_dist.open_store(store).load()
    for name, values in readable.data_vars.items():
        np.testing.assert_array_equal(values, expected[name].values * np.where(values.isnull(), np.nan, 1))
    run(JOB, store, client)
    assert sure_dist.status(store).state == "complete"
    assert_same_values(opened(store), expected)


def test_a_sound_chunk_in_the_wrong_place_is_noticed(tmp_path, sound):
    store = shutil.copytree(sound[0], tmp_path / "store")
    (chunk,) = chunk_files(store, "edf")
    shutil.copy(store / "loss" / chunk.name, chunk)
    assert sure_dist.status(store).damaged == [f"edf/{chunk.name}"]


def test_plain_xarray_refuses_a_flipped_bit(tmp_path, sound):
    store = shutil.copytree(sound[0], tmp_path / "store")
    flip(chunk_files(store, "edf")[0], 0.5)
    with pytest.raises(ValueError, match="checksum"):
        opened(store)


def test_a_summary_of_a_damaged_store_says_so(cli, tmp_path, sound):
    store = shutil.copytree(sound[0], tmp_path / "store")
    flip(min(store.glob(FILES[0])), 1)
    result = cli("summarize", store, "--quantity", "edf")
    assert result.exit_code == 1
    assert "pending" in result.stdout
    assert "damaged" in result.stderr


def test_with_its_requests_lost_a_store_still_takes_only_its_own_job(client, tmp_path, sound):
    store = shutil.copytree(sound[0], tmp_path / "store")
    for folder in store.glob("sure-dist-journal/requests*"):
        shutil.rmtree(folder)
    with pytest.raises(sure_dist.InputError, match="another experiment"):
        run(JOB | {"seed": 9}, store, client)
    assert_same_values(run(JOB, store, "not a client"), sound[1])
