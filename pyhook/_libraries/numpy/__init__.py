from pyhook.guards._libraries import Library

LIBRARY = Library(
    name="numpy",
    distribution="numpy",
    flag_attributes={"read_only": "not flags.writeable", "misaligned": "not flags.aligned"},
)
