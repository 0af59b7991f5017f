"""The setup of a process that runs a detector."""


def configure_process_for_detector(detector_name: str) -> None:
    """Call `configure_process` if `detector_name` is a built-in detector with a neural network."""
    from salprep.detectors import DETECTORS

    if detector_name in DETECTORS and DETECTORS[detector_name].network_class:
        # The import is deferred, because the module imports torch, which RBD does not need.
        from salprep.runtime.device import configure_process

        configure_process()
