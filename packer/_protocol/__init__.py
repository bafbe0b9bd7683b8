"""What the driver and the runner share: the files that pass between them, and two rules.

The driver writes a ``JobSpec`` and later a ``Control``. The runner writes events, and a
``TrialStatus`` for each trial. This package is shipped with the runner, so it uses the standard
library of Python 3.8 and nothing else.

A job always gets the runner of the driver that submits it. But a later driver may take that job
over, so events, controls, statuses and archives may only gain fields that have a default.
"""

VERSION = 2
"""Of the job spec. Version 1 had the same events, controls, statuses and archives."""
