"""Find a study by the name that a job gives it."""

from collections.abc import Sequence
from importlib import import_module

from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.inputs.names import choose
from sure_dist.plugins.loading import is_plugin
from sure_dist.studies.base import Study

STUDIES = {
    "excess_optimism": "excess_optimism.study.ExcessOptimism",
    "thresholding": "thresholding.Thresholding",
    "q_error": "q_error.study.QError",
}


def load_study(name: str, files: Files, methods: Sequence[str] = ()) -> Study:
    """A built-in study, or the user's ``file.py:function``, whose ``methods`` are the parameters that are not data."""
    if is_plugin(name):
        from sure_dist.studies.user import UserStudy

        return UserStudy(files, name, methods)
    if methods:
        raise InputError("methods is for your own study; a built-in one knows its data parameters. Remove it.")
    module, attribute = STUDIES[choose(name, STUDIES, "study")].rsplit(".", 1)
    return getattr(import_module(f"sure_dist.studies.{module}"), attribute)(files)
