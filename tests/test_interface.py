"""What an editor shows of the public names."""

import inspect
import re

import pytest

import topicbounds as tb

FUNCTIONS = [name for name in tb.__all__ if inspect.isfunction(getattr(tb, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_docstring_names_every_parameter_and_the_signature_has_types(name):
    function = getattr(tb, name)
    signature, words = inspect.signature(function), set(re.findall(r"\w+", function.__doc__))
    assert set(signature.parameters) <= words
    assert all(each.annotation is not each.empty for each in signature.parameters.values())
    assert signature.return_annotation is not signature.empty
