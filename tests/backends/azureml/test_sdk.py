"""The SDK's errors are told apart from outages."""

import pytest
from azure.ai.ml.exceptions import ValidationException
from azure.core.exceptions import ServiceRequestError

from packer._backends import TransientError
from packer._backends.azureml.sdk import translated
from packer._model import BackendError


def test_the_sdks_own_verdict_is_no_outage():
    with pytest.raises(BackendError, match="no such label"), translated("look"):
        raise ValidationException("no such label", "")
    with pytest.raises(TransientError), translated("look"):
        raise ValidationException("", "") from ServiceRequestError("no route")
