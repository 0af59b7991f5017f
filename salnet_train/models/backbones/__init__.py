"""Backbones, which turn images into feature maps.

A backbone is an `nn.Module` whose constructor takes no arguments. It has the attribute
`out_channels`, and maps standardised (n, 3, size, size) images to (n, out_channels, z, z).
"""
