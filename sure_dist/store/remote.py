"""File systems behind a URL: how to open one, and what its errors mean."""

import re
from typing import Any

import fsspec

from sure_dist.errors import InputError

_S3 = ("s3", "s3a")
_CREDENTIAL = re.compile(r"://[^@]*:[^@]*@|\?.*=")
_NO_KEYS = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound")
_NO_ANSWER = ("EndpointConnectionError", "ConnectTimeoutError", "ReadTimeoutError")


def open_url(url: str) -> tuple[Any, str]:
    """The file system and the path within it. Nothing is cached, since other processes write there too."""
    scheme = url.partition("://")[0]
    if _CREDENTIAL.search(url):
        raise InputError("The store's URL seems to hold a credential. Give credentials in the environment instead.")
    if "::" in scheme:
        raise InputError(f"Cannot use {url}: a store cannot be behind a cache or in an archive. Give its plain URL.")
    try:
        filesystem, path = fsspec.url_to_fs(url, use_listings_cache=False, **_s3_options() if scheme in _S3 else {})
    except ImportError as error:
        cure = "pip install 'sure-dist[s3]'" if scheme in _S3 else error
        raise InputError(f"Cannot use {url} without another package: {cure}") from None
    except ValueError as error:
        raise InputError(f"Cannot use {url}: {error}. Give a folder, or a URL like s3://BUCKET/NAME.zarr.") from None
    if scheme in _S3:
        if not path.partition("/")[0]:
            raise InputError(f"{url} names no bucket. Give a URL like s3://BUCKET/NAME.zarr.")
        filesystem.retries = 2
    return filesystem, path


def means_absent(error: Exception) -> bool:
    """Whether a file, or the part of it that was asked for, is not there. A missing bucket is a different matter."""
    code = _code(error)
    # As S3, Google and Azure say that a range begins past the end of the file.
    if code == "InvalidRange" or 416 in (getattr(error, "code", None), getattr(error, "status_code", None)):
        return True
    return isinstance(error, FileNotFoundError | NotADirectoryError) and code != "NoSuchBucket"


def refusal(error: Exception) -> str | None:
    """The cure, if the server was reached or need not be, and the user must change something."""
    if _code(error) in ("NoSuchBucket", "InvalidBucketName", "ParamValidationError"):
        return "Check the bucket's name. sure-dist never creates a bucket."
    if isinstance(error, PermissionError) or _code(error) in _NO_KEYS:
        return "Check your credentials (for S3: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE)."
    return None


def advice(error: Exception) -> str:
    return "Check the network and AWS_ENDPOINT_URL." if _code(error) in _NO_ANSWER else ""


def _code(error: Exception) -> str:
    """S3's name for the error that s3fs translated, or else the name of its class."""
    response = getattr(error.__cause__, "response", None)
    return response.get("Error", {}).get("Code", "") if isinstance(response, dict) else type(error).__name__


def _s3_options() -> dict[str, Any]:
    """botocore's attempts multiply with those of s3fs, so by default a silent server takes many minutes to fail.

    Without ``max_concurrency=1``, s3fs asks for a file's size before every read.
    """
    configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    return {
        "max_concurrency": 1,
        "config_kwargs": {"retries": {"mode": "standard", "total_max_attempts": 2}} | configured,
    }
