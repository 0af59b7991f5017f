"""The few-shot model on a frozen, pre-trained timm encoder. docs/method.md explains each step."""
