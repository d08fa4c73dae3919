import pytest
from deepeval import assert_test
from deepeval.test_case import LLMTestCase
from shop import app
from with_deepeval import goldens, metrics


@pytest.mark.parametrize("golden", goldens, ids=lambda golden: golden.name)
def test_answer(golden):
    assert_test(LLMTestCase(input=golden.input, actual_output=app(golden.input)), metrics)
