"""Files on S3, reached with the usual credentials of AWS's clients."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pilz.errors import RunError, optional


@contextmanager
def bucket_files(url: str, timeout: int) -> Iterator[Any]:
    """An fsspec file system that remembers no listing. The block's failures name the URL."""
    s3fs, errors = (optional(each, "s3fs", "s3") for each in ("s3fs", "botocore.exceptions"))
    patience = {"connect_timeout": timeout, "retries": {"max_attempts": 1}}
    try:
        yield s3fs.S3FileSystem(
            skip_instance_cache=True, use_listings_cache=False, config_kwargs=patience
        )
    except (OSError, errors.BotoCoreError, errors.ClientError) as error:
        raise RunError(f"Cannot reach {url}: {error}. Check it, and AWS's credentials.") from None
