from pyhook.guards._libraries import Library

LIBRARY = Library("paddle", "paddlepaddle", value_classes=("Tensor", "nn.Layer"))
