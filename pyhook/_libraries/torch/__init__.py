from pyhook.guards._libraries import Library

LIBRARY = Library("torch", "torch", value_classes=("Tensor", "nn.Module"), has_settings=True)
