"""Events add up to one account of a job."""

from packer._protocol import events
from packer._protocol.progress import JobProgress, Period


def progress_of(*reported):
    """Return the progress after these events, which come a second apart."""
    for second, event in enumerate(reported):
        event.at = second
    return JobProgress(reported)


def test_a_trial_holds_its_slot_until_it_is_freed_and_is_unfinished_until_it_ends():
    progress = progress_of(events.JobBegan(), events.TrialStarted("a"), events.SlotFreed("a"))
    assert (progress.running, list(progress.unfinished)) == ({}, ["a"])
    progress.apply(events.TrialEnded("a"))
    assert (progress.unfinished, progress.spans[0].end) == ({}, 2)


def test_scores_do_not_end_a_trial():
    started = events.TrialStarted("a")
    assert "a" in progress_of(events.JobBegan(), started, events.ScoresReported("a", {})).running


def test_a_trial_that_waits_for_a_retry_is_not_cut_off():
    progress = progress_of(
        events.JobBegan(),
        *(events.TrialStarted(name) for name in "abc"),
        events.TrialRetried("a"),
        events.TrialInterrupted("b"),
    )
    assert [(span.trial, span.end) for span in progress.cut_off()] == [("b", 5), ("c", None)]


def test_a_pre_emption_ends_a_period_and_its_trials_at_its_last_event():
    progress = progress_of(
        events.JobBegan(), events.TrialStarted("a"), events.Note("n"), events.JobBegan()
    )
    assert progress.periods == [Period(0, 2), Period(3, 3)]
    assert (progress.running, progress.spans[0].end, progress.is_running) == ({}, 2, True)


def test_an_interrupted_job_may_start_again_and_a_failed_one_may_not():
    assert not progress_of(events.JobBegan(), events.JobFinished(interrupted=True)).is_over
    assert progress_of(events.JobBegan(), events.JobFailed("why")).is_over


def test_a_job_whose_first_line_was_lost_begins_with_its_next():
    assert progress_of(events.TrialStarted("a"), events.JobFinished()).periods == [Period(0, 1)]
