"""Clients of the object stores, set up from the environment."""

import os
import re
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from obstore.exceptions import BaseError
from obstore.store import LocalStore, from_url

from judgelib.errors import InputError, cause_of

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_AWS_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY", "AWS_CONTAINER_", "AWS_SKIP_SIGNATURE")
_RETRIES = {
    "max_retries": 8,
    "retry_timeout": timedelta(seconds=60),
    "backoff": {
        "init_backoff": timedelta(milliseconds=100),
        "max_backoff": timedelta(seconds=5),
        "base": 2,
    },
}


@cache
def connect(origin: str) -> ObjectStore:
    """The client of a bucket such as `s3://name`; with no origin, of the local disk."""
    if not origin:
        return LocalStore()
    if not origin.startswith(("s3://", "gs://", "az://")):
        raise InputError(f"{origin} is not supported: use a local path, s3://, gs:// or az://.")
    options = _s3_options(origin) if origin.startswith("s3://") else {}
    options["retry_config"] = _RETRIES
    try:
        store: ObjectStore = from_url(origin, **options)
    except (BaseError, ValueError) as error:
        cause = re.sub(r'".*', "...", cause_of(error))  # it may quote a key
        raise InputError(
            f"Cannot use {origin}: {cause}. Check the account and the keys in the environment."
        ) from None
    return store


def storage_options(root: str) -> dict[str, str]:
    """What makes deltalake's own client use the same keys and endpoint as ours."""
    if not root.startswith("s3://"):
        return {}
    options = _s3_options("/".join(root.split("/")[:3]))
    provider = options.get("credential_provider")
    keys = provider() if provider else {}
    # With no region, it would ask the instance metadata address for one.
    region = os.environ.get("AWS_REGION") or (provider and provider.config.get("region"))
    found = {
        "aws_access_key_id": keys.get("access_key_id"),
        "aws_secret_access_key": keys.get("secret_access_key"),
        "aws_session_token": keys.get("token"),
        "aws_region": region or os.environ.get("AWS_DEFAULT_REGION", "us-east-1"),
        "aws_endpoint_url": options.get("endpoint") or _endpoint(),
        "aws_allow_http": "client_options" in options and "true",
    }
    return {name.upper(): value for name, value in found.items() if value}


def _endpoint() -> str:
    return os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")


def _s3_options(origin: str) -> dict[str, Any]:
    endpoint = _endpoint()
    off_ec2 = endpoint or os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true"
    options: dict[str, Any] = {}
    if os.environ.get("AWS_PROFILE") and not os.environ.get("AWS_ACCESS_KEY_ID"):
        options = _profile_options(origin, endpoint)
    elif off_ec2 and not any(name.startswith(_AWS_CREDENTIALS) for name in os.environ):
        # The client would go on to ask the instance metadata address.
        raise InputError(
            f"No keys for {origin}: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY."
        )
    if options.get("endpoint", endpoint).startswith("http://"):
        options["client_options"] = {"allow_http": True}
    return options


def _profile_options(origin: str, endpoint: str) -> dict[str, Any]:
    """The keys, region and endpoint of `AWS_PROFILE`, which only boto3 can read."""
    import boto3  # slow to import
    import botocore.session
    from botocore.exceptions import BotoCoreError, ClientError
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        core = botocore.session.Session()
        endpoint = endpoint or core.get_scoped_config().get("endpoint_url", "")
        if endpoint:  # the machine's own role is no key for another server
            core.get_component("credential_provider").remove("iam-role")
        region = os.environ.get("AWS_REGION")
        session = boto3.Session(botocore_session=core, region_name=region)
        # boto3 promises temporary keys for ten more minutes only.
        provider = Boto3CredentialProvider(session, ttl=timedelta(minutes=10))
        provider()  # so that an expired login fails here
    except (BotoCoreError, ClientError, ValueError) as error:
        # The message may quote what a credential process printed.
        raise InputError(
            f"AWS_PROFILE={os.environ['AWS_PROFILE']} gives no keys for {origin} "
            f"({type(error).__name__}). Check the profile, or log in again."
        ) from None
    return {"credential_provider": provider} | ({"endpoint": endpoint} if endpoint else {})
