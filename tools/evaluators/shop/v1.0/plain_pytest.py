import pytest
from shop import QUESTIONS, app, is_correct


@pytest.mark.parametrize("name", QUESTIONS)
def test_answer(name):
    assert is_correct(app(QUESTIONS[name]))
