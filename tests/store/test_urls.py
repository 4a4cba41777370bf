"""Stores behind URLs that need no server."""

import uuid

import pytest
import xarray as xr

import sure_dist
from sure_dist.errors import InputError
from tests.stores import assert_same_values, run, small_job


@pytest.mark.parametrize("scheme", ["memory", "file"])
def test_a_store_behind_a_url_grows_like_a_folder(client, tmp_path, scheme):
    url = f"{scheme}://{tmp_path}/{uuid.uuid4().hex}.zarr"
    run(small_job(20), url, client)
    run(small_job(), url, client)
    assert sure_dist.status(url).state == "complete"
    assert_same_values(xr.open_zarr(url).load(), run(small_job(), tmp_path / "plain.zarr", client))


@pytest.mark.parametrize(("url", "cure"), [("s4://a/b", "a URL like s3://"), ("simplecache::memory://a", "plain URL")])
def test_a_url_that_cannot_hold_a_store_is_refused(url, cure):
    with pytest.raises(InputError, match=cure):
        sure_dist.status(url)
