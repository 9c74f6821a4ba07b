"""The schema of the settings, and their checks. The values themselves come from conf/."""
