def test_values_have_yaml_1_2_meaning_and_keep_their_spelling(sweep):
    """``1e-2`` is a number, and ``695e0514``, ``008`` and ``3.10`` reach the script as typed."""
    typed = ["1e-2", "695e0514", "008", "3.10", "3.1", "no", "on", "2024-01-01", "1:30", "true"]
    trials = sweep(f"parameters:\n  a: [{', '.join(typed)}]").trials
    assert [trial.params["a"].text for trial in trials] == typed
    meant = [0.01, "695e0514", 8, 3.1, 3.1, "no", "on", "2024-01-01", "1:30", True]
    assert [trial.data["a"] for trial in trials] == meant
