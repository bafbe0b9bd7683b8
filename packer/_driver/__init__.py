"""Plans, submits and watches jobs until every trial has a result."""
