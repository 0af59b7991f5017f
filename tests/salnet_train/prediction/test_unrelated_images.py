"""The generated images that belong to no class."""

from salnet_train.prediction.unrelated_images import create_unrelated_images


def test_create_unrelated_images_writes_same_distinct_files_each_time():
    with create_unrelated_images() as first_paths, create_unrelated_images() as second_paths:
        contents = [path.read_bytes() for path in first_paths]
        assert contents == [path.read_bytes() for path in second_paths]
    assert len(set(contents)) == len(contents)
