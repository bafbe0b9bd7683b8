"""Trials and node types to a plan. Pure: no files, no clock, no unseeded randomness."""

from packer._planning.planner import check_goal, make_plan, sooner_plans

__all__ = ["check_goal", "make_plan", "sooner_plans"]
