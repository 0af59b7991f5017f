"""Calling a user's hallucination function, which the method setting `function` names."""

import torch
from torch import Tensor, nn

from salprep.errors import InputError
from salprep.runtime.plugins import import_function


def apply_custom_hallucination(
    import_path: str, mixer: nn.Module, foregrounds: Tensor, backgrounds: Tensor
) -> Tensor:
    """Run the user's hallucination function on one episode.

    The function is called once for each view, so that it always receives square maps.

    Args:
        import_path: The function, as module:attribute.
        mixer: FEMN's mixing network.
        foregrounds: (way, shot, views × z, z, channels) encoded foregrounds.
        backgrounds: (way, variants × shot, views × z, z, channels) encoded backgrounds.

    Returns:
        (way, n, views × z, z, channels) mixed maps. The function chooses n.

    Raises:
        InputError: If the function passes or returns a tensor of the wrong shape.
    """
    function = import_function(import_path)
    way, _, _, side, channel_count = foregrounds.shape
    map_shape = side, side, channel_count
    map_shape_text = f"{side}, {side}, {channel_count}"

    def mix_maps(maps: Tensor) -> Tensor:
        """Apply `mixer` to (..., z, z, channels) `maps`. The user's function calls this `mix`."""
        if maps.shape[-3:] != map_shape:
            raise InputError(
                f"{import_path} must pass `mix` maps of shape [..., {map_shape_text}], but it "
                f"passed {list(maps.shape)}."
            )
        return mixer(maps.reshape(-1, *map_shape).to(foregrounds.dtype)).view(maps.shape)

    views = []
    for view_inputs in zip(foregrounds.split(side, 2), backgrounds.split(side, 2), strict=True):
        maps = function(mix_maps, *view_inputs)
        actual_shape = list(getattr(maps, "shape", ()))
        if actual_shape[:1] + actual_shape[2:] != [way, *map_shape]:
            raise InputError(
                f"{import_path} must return a tensor of shape [{way}, n, {map_shape_text}], but it "
                f"returned the shape {actual_shape}."
            )
        views.append(maps)
    return torch.cat(views, 2)
