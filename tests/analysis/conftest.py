import pytest

import responders


@pytest.fixture(scope="session")
def stages(llama):
    return responders.planned(llama, 200)
