"""The schema of the settings, and their checks. It gives no values: those come from conf/."""
