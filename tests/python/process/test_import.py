"""Where the package finds its extension modules."""

import shutil

from core_checks import run_program

import pyhook


def test_sources_without_the_extension_give_way_to_the_installed_package(tmp_path):
    (tmp_path / "pyhook").mkdir()
    shutil.copy(pyhook.__file__, tmp_path / "pyhook")
    program = f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import pyhook
        print(pyhook.__file__, pyhook._core.__file__, sep="\\n")
    """
    found = run_program(program).splitlines()
    assert found == [str(tmp_path / "pyhook/__init__.py"), pyhook._core.__file__]
