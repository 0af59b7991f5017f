"""The descriptions of jobs in progress lines."""

import pytest

from salnet_train.cli.progress import describe_job


@pytest.mark.parametrize(
    ("wildcards", "expected_description"),
    [
        ({}, "detect rbd on demo"),
        ({"variant_directory": "/size64"}, "detect rbd on demo/size64"),
        ({"shard": "2", "shards": "6"}, "detect rbd on demo, shard 3 of 6"),
    ],
)
def test_describe_job_includes_size_and_shard_only_if_needed(wildcards, expected_description):
    default_wildcards = {
        "dataset": "demo",
        "variant_directory": "",
        "detector": "rbd",
        "shard": "0",
        "shards": "1",
    }
    assert describe_job("detect", default_wildcards | wildcards) == expected_description
