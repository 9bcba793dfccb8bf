from pyhook.guards._libraries import Library

LIBRARY = Library(
    name="torch",
    distribution="torch",
    value_classes=("Tensor", "nn.Module"),
    dtype_classes=("dtype",),
    dtype_prefixes=("torch.",),
    printable_classes=("dtype", "device", "layout", "Size"),
    member_dicts=("_modules", "_parameters", "_buffers"),
    submodule_dict="_modules",
    flag_attributes={
        "conjugate": "is_conj()",
        "negative": "is_neg()",
        "inference": "is_inference()",
    },
)
