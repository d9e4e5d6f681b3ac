"""Carry out a trial on this machine: start its processes, and judge what they leave."""
