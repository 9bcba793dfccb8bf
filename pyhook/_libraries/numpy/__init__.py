from pyhook.guards._libraries import Library

LIBRARY = Library("numpy", "numpy")
