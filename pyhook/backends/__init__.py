"""The built-in back ends. Like any plug-in, they use only pyhook's public modules."""
